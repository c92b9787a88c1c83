"""The two ways in which an evolution gets its replies."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from passsearch.errors import PassSearchError, warn
from passsearch.evolve.endpoint.client import BudgetSpentError, Endpoint, PromptRefusedError, Reply
from passsearch.evolve.endpoint.exchange import ReplyFile
from passsearch.evolve.evolution import Evolution
from passsearch.evolve.tree.selection import Selection
from passsearch.formats.results.evolution import Node

_REQUESTS_AT_ONCE = 4
_UNFINISHED = {"cut-off": "the reply reached its limit of tokens", "refused": "the endpoint withheld its reply"}


def run_files(evolution: Evolution, files: Sequence[ReplyFile]) -> None:
    """The folder may hold several generations. Each reply is taken once its parent has passed."""
    count = len(files)
    while True:
        left = evolution.planner.take(files)
        evolution.advance()
        if len(left) in (0, len(files)):
            break
        files = left
    if len(left) == count:
        raise PassSearchError("no reply answers a version of this kernel. Export the prompts again.")
    for file in left:
        warn(f"{file.file} answers a version that is not in the tree, or that failed")


def run_endpoint(
    evolution: Evolution, endpoint: Endpoint, generations: int, width: int, selection: Selection
) -> PassSearchError | None:
    """Returns what cut the search short, once the replies that came have been examined."""
    evolution.advance()
    for _ in range(generations):
        if not evolution.planner.waiting:
            evolution.planner.plan(width, selection)
        failures = _ask_all(evolution, endpoint)
        evolution.advance()
        if failures:
            return min(failures, key=lambda failure: isinstance(failure, BudgetSpentError))
    return None


def _ask_all(evolution: Evolution, endpoint: Endpoint) -> list[PassSearchError]:
    planner, author, failures = evolution.planner, f"the model {endpoint.model}", []

    def ask(node: Node) -> tuple[Node, Reply | PassSearchError]:
        try:
            return node, endpoint.ask(node.prompt)
        except PassSearchError as error:
            return node, error

    # Unlike an executor's, these threads do not make Ctrl-C wait for the server.
    with ThreadPool(_REQUESTS_AT_ONCE) as pool:
        for node, reply in pool.imap_unordered(ask, planner.waiting):
            if isinstance(reply, Reply):
                answered = planner.answer(node, reply.text, author, reply.tokens)
                if reply.ending != "complete":
                    evolution.keep(answered.replace(fate=reply.ending, detail=_UNFINISHED[reply.ending]))
            elif isinstance(reply, PromptRefusedError) and any(other.author == author for other in evolution.tree):
                # The model has answered others, so this prompt is at fault, and must not hold up the search.
                evolution.keep(node.replace(fate="refused", detail="the endpoint did not take its prompt"))
            else:
                failures.append(reply)
    return failures

"""The two ways in which an evolution gets its replies."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from passsearch.errors import PassSearchError, warn
from passsearch.evolve.endpoint import BudgetSpentError, Endpoint
from passsearch.evolve.evolution import Evolution
from passsearch.evolve.exchange import ReplyFile
from passsearch.evolve.selection import Selection

_REQUESTS_AT_ONCE = 4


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
    planner, failures = evolution.planner, []
    # Not a `with` block: Ctrl-C must not wait for the server.
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        asked = {pool.submit(endpoint.ask, node.prompt): node for node in planner.waiting}
        for future in as_completed(asked):
            try:
                reply = future.result()
            except PassSearchError as error:
                failures.append(error)
                continue
            node = planner.answer(asked[future], reply.text, f"the model {endpoint.model}", reply.tokens)
            if reply.is_cut_off:
                evolution.keep(node.replace(fate="cut-off", detail="the reply reached its limit of tokens"))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return failures

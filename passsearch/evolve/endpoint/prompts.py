"""The prompts. What is equal for all kernels comes first, then what is equal for one, so servers can cache it."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import shortened
from passsearch.evolve.endpoint import knowledge
from passsearch.evolve.endpoint.diagnosis import diagnose
from passsearch.evolve.endpoint.replies import explanation
from passsearch.evolve.endpoint.tuning import Groundwork, tuning_facts
from passsearch.evolve.source.definition import readable
from passsearch.evolve.source.parts import Part
from passsearch.evolve.tree.store import Tree
from passsearch.formats.guard import Argument
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.recording import Recording
from passsearch.formats.results.evolution import Node
from passsearch.formats.skill import MAX_BODY
from passsearch.guard.rule import argument_words

_CONTEXT_CHARACTERS = 4000
_HISTORY = 5
_INSTANCES, _NAME_WIDTH = 12, 200
# Requests on one parent differ in their last line, or a model that does not sample would repeat itself.
_AIMS = (
    "Make the change that you expect to gain most.",
    "Try to do less work, or to move fewer bytes.",
    "Try to share work or data between threads in another way.",
    "Try a small, safe change.",
)
_SUMMARY = f"""# Task
Say what made the second version faster, as advice for other kernels. Use no name or code from this one.
Reply in exactly this form, in under {MAX_BODY // 10} words:

Name: a few words
Description: one sentence on when it applies
Advice: the steps, and what keeps the results equal"""


class Prompter:
    def __init__(
        self,
        tree: Tree,
        parts: Sequence[Part],
        instances: Sequence[str],
        recording: Recording,
        summary: KernelSummary,
        rtol: float,
        groundwork: Groundwork,
    ) -> None:
        """`instances` are the kernels that are made from the first part, the timed one first."""
        self._tree, self._recording, definition = tree, recording, parts[0].definition
        self._groundwork = groundwork
        contents, start, end = definition.contents, definition.start, definition.end
        before, after = contents[max(0, start - _CONTEXT_CHARACTERS) : start], contents[end:][:_CONTEXT_CHARACTERS]
        self._stable = [
            *knowledge.constraints(is_exact=not rtol),
            *knowledge.hardware(recording.kernel.arch),
            "# The file around the kernel\n" + _fenced(readable(f"{before}/* THE KERNEL */{after}")),
            _other_parts(parts[1:]),
            _section("What is rewritten", _kind_facts(parts[0], instances)),
            _section("The recorded launch", _launch_facts(recording, summary, rtol)),
        ]

    def rewrite(self, parent: Node, skills: Sequence[str], ordinal: int) -> str:
        line = [node for node in self._tree.ancestors(parent) if node.role in ("rewrite", "proof")][-_HISTORY:]
        tried = [node for node in self._tree.children(parent) if node.reply and node.role == "rewrite"][-_HISTORY:]
        history = [
            _section("How this version came about", map(_account, line)),
            _section("Tried on it", map(_account, tried)),
        ]
        return self._assemble(parent, skills, history, _AIMS[(ordinal - 1) % len(_AIMS)])

    def proof(self, skill: str) -> str:
        """With no history, so that only the skill can pass the idea on."""
        return self._assemble(self._tree.original, [skill], [], "Apply the skill above.")

    def summary(self, winner: Node) -> str:
        first = "# A CUDA kernel\n" + _fenced(self._tree.original.source)
        second = f"# A version that is {winner.plain_speedup:.2f} times as fast\n" + _fenced(winner.source)
        return "\n\n".join((_SUMMARY, first, second)) + "\n"

    def _assemble(self, parent: Node, skills: Sequence[str], history: Sequence[str], aim: str) -> str:
        sections = [
            *self._stable,
            *knowledge.guidance(parent.traits),
            "# The version to rewrite\n" + _fenced(parent.source),
            _section("Diagnosis", diagnose(parent, self._recording)),
            _section("What the compiler does with it", tuning_facts(self._tree.ancestors(parent), self._groundwork)),
            *history,
            _section("Skills that helped other kernels", skills),
            f"# Task\nRewrite this version so that it runs faster. {aim}",
        ]
        return "\n\n".join(filter(None, sections)) + "\n"


def _other_parts(parts: Sequence[Part]) -> str:
    code = "\n\n".join(part.definition.source for part in parts)
    return code and "# The kernel's other functions\n" + knowledge.other_functions() + "\n" + _fenced(code)


def _kind_facts(part: Part, instances: Sequence[str]) -> list[str]:
    timed, *others = (shortened(bare_name(name), _NAME_WIDTH) for name in instances)
    facts = []
    if not part.is_kernel:
        facts.append(f"It is a function that the kernel `{timed}` calls. Some threads of a block may never reach it.")
    elif "<" in timed:
        facts.append(f"The instance that is timed is `{timed}`.")
    if part.definition.is_lambda:
        facts.append("It is a lambda. Reply with the lambda alone, put no function before it, and capture nothing new.")
    if others:
        listed = ", ".join(f"`{name}`" for name in others[:_INSTANCES]) + ", and more" * (len(others) > _INSTANCES)
        facts.append(f"It must also compile and be right as {listed}.")
    return facts


def _launch_facts(recording: Recording, summary: KernelSummary, rtol: float) -> list[str]:
    launch = recording.launch
    facts = [f"Grid {launch.grid}, block {launch.block}, {launch.shared_bytes} bytes of dynamic shared memory."]
    places = {i.slot: f"is {launch.integer(i.slot, i.size, signed=True)}" for i in summary.integers}
    for slot in summary.pointers:
        if buffer := recording.buffer_at(launch.integer(slot)):
            places[slot] = f"points to {buffer.size} bytes that are {'written' if slot in summary.written else 'read'}"
    for (parameter, offset), fact in sorted(places.items()):
        facts.append(f"{argument_words([Argument(parameter=parameter, offset=offset)]).capitalize()} {fact}.")
    return facts + ([f"The relative tolerance is {rtol:g}."] if rtol else [])


def _account(node: Node) -> str:
    outcome = (
        f"{node.plain_speedup:.2f} times the original's speed" if node.fate == "ok" else f"{node.fate}: {node.detail}"
    )
    return f"{textwrap.shorten(explanation(node.reply), 300) or 'No explanation.'} Result: {outcome}."


def _section(title: str, items: Iterable[str]) -> str:
    lines = [f"- {item}" for item in items]
    return "\n".join((f"# {title}", *lines)) if lines else ""


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}cuda\n{code.strip()}\n{fence}"

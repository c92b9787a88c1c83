"""An evolution in words, for the terminal."""

from pathlib import Path

from passsearch.evolve.source.patching import PATCH, RESULT
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.results.evolution import Node, Result
from passsearch.report.terminal import printable, say
from passsearch.transforms.words import describe_recipe


def print_node(node: Node) -> None:
    if node.fate != "ok":
        outcome = node.fate + (node.detail and f": {node.detail}")
    elif node.role == "summary":
        outcome = f"a skill to prove: {node.source.partition(':')[0]}"
    else:
        is_tuned = node.sanitizer or node.role == "original"
        outcome = f"{node.plain_speedup:.2f}x" + (f", and {node.fitness:.2f}x tuned" if is_tuned else "")
    say(printable(f"{node.name}: {outcome}"))


def print_result(folder: Path, result: Result | None) -> None:
    if result is None:
        say("No rewrite has beaten the tuned original.")
        return
    plain, variant, rival = result.plain, result.variant, result.original_tuned
    match = f"within a relative error of {plain.error:.1e}" if plain.error else "bit-exact"
    lines = [
        f"The best rewrite is {result.gain:.2f} times as fast as the tuned original, on {plain.gpu}.",
        f"  Model-written, from {result.author}.",
        f"  Original: {plain.baseline_us:g} us" + (f", and {rival.variant_us:g} us tuned." if rival else "."),
        f"  Rewrite: {plain.microseconds:g} us"
        + (f", and {variant.evidence.variant_us:g} us tuned." if variant else "."),
        *([f"  Its recipe: {describe_recipe(variant.recipe)}"] if variant else []),
        *(
            [f"  Untuned, it has {plain.worst:.2f} times the original's speed on one recording."]
            if plain.worst < 1
            else []
        ),
        f"  Results are {match}. Recordings: {plain.recordings}; perturbed inputs: {plain.perturbed_inputs}; "
        f"other launches: {plain.other_launches}; compute-sanitizer: {result.sanitizer}.",
        *_reach(result),
        f"The patch is {folder / PATCH}, and its evidence is in {RESULT} beside it.",
        "No guard stands before a patch: review it for sizes, block shapes and overlapping arrays that were not tried.",
    ]
    say(printable("\n".join(lines)))


def _reach(result: Result) -> list[str]:
    """What else the patch changes."""
    lines = [
        f"  {bare_name(other.kernel.name)} in {other.kernel.unit} passed too. "
        f"Untuned, it has {other.measurement.speedup:.2f} times its original's speed."
        for other in result.others
        if other.measurement
    ]
    if compiled := [other.kernel for other in result.others if not other.measurement]:
        first = f"{bare_name(compiled[0].name)} for {compiled[0].arch}"
        lines.append(f"  Kernels with no recording, which were only compiled: {len(compiled)}, such as {first}.")
    if result.unbuilt:
        lines.append(f"  Not compiled with the patch, for want of their commands: {', '.join(result.unbuilt)}.")
    return lines

"""What a prompt tells of the inner search, and of the distance from the hardware's limit."""

from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.evaluate.appraisal import ORIGINAL, Appraiser
from passsearch.evaluate.builder import Builder, Built
from passsearch.evaluate.targets import Target
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.recording import memory_store, size_class
from passsearch.formats.results.evolution import Node
from passsearch.model.headroom import Floor, floor_of
from passsearch.processes import DEFAULT_SECONDS
from passsearch.transforms.words import recipe_sentences

_AIM = (
    "It runs on your version too, so do not write by hand what it already does. A small edit that removes the reason "
    "for a declined step is often the best rewrite."
)


@dataclass(frozen=True)
class Groundwork:
    """What `record` and `tune` have found of the original. It needs no GPU."""

    variant: Variant | None = None
    floor: Floor | None = None
    # In the application.
    microseconds: float = 0.0

    @classmethod
    def of(cls, inventory: Inventory, target: Target, manifest: Manifest, builder: Builder) -> "Groundwork":
        identity, sample = target.kernel.identity, target.samples[0]
        variants = entry.variants if (entry := manifest.entry_for(identity)) else ()
        variant = next((v for v in variants if v.evidence.kind == "measured" and v.guard.block == target.block), None)
        rows = [
            (profile.gpu, row)
            for profile in inventory.profiles
            for row in profile.rows
            if row.kernel == identity.key and size_class(row.grid, row.block) == sample.recording.launch.size_class
        ]
        launches = sum(row.launches for _, row in rows)
        if not (launches and isinstance(built := builder.build(identity.key, ORIGINAL, DEFAULT_SECONDS), Built)):
            return cls(variant)
        work = Appraiser(memory_store(inventory.workspace).get).appraise(built, sample).workload
        floor = floor_of(work, rows[0][0], identity.arch) if work else None
        return cls(variant, floor, sum(row.nanoseconds for _, row in rows) / launches / 1000)


def tuning_facts(line: Sequence[Node], groundwork: Groundwork) -> list[str]:
    """`line` runs from the original to the version to rewrite. Only some versions have been tuned."""
    version, tuned = line[-1], next(node for node in reversed(line) if node.sanitizer or not node.parent)
    variant = tuned.variant or (None if tuned.parent else groundwork.variant)
    subject = "this version" if tuned is version else "an ancestor" if tuned.parent else "the original"
    looks = "has looked" if variant or tuned.measurement else "will look"
    facts, speedup = [f"A compiler search {looks} at {subject}. {_AIM}"], version.plain_speedup
    if variant and variant.evidence.speedup:
        steps = " ".join(recipe_sentences(variant.recipe))
        facts.append(f"Its best recipe has {variant.evidence.speedup:.2f} times the original's speed. {steps}")
        speedup = max(speedup, variant.evidence.speedup) if tuned is version else speedup
    elif tuned.measurement:
        facts.append("No recipe was faster than the project's own compiler.")
    facts += tuned.declined
    if groundwork.floor:
        state = "With that recipe" if speedup > version.plain_speedup else "As this version is"
        distance = groundwork.floor.words(groundwork.microseconds / speedup)
        facts.append(f"{state}, and for the original's work: {distance}.")
    return facts

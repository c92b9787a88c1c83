"""Joins manifests, such as those tuned on two GPUs or on two branches."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from passsearch.errors import FormatError
from passsearch.formats.capture import Identity
from passsearch.formats.document import read_text
from passsearch.formats.locking import locked
from passsearch.formats.manifest import MAX_VARIANTS, Entry, Manifest, Variant

# For each of git's markers: the markers that it may follow, and whether our side and theirs have the lines after it.
_MARKERS = {
    "<<<<<<<": ((">>>>>>>",), (True, False)),
    "|||||||": (("<<<<<<<",), (False, False)),
    "=======": (("<<<<<<<", "|||||||"), (False, True)),
    ">>>>>>>": (("=======",), (True, True)),
}
_KINDS = ("measured", "pinned", "predicted")


def merge(destination: Path, sources: Sequence[Path]) -> Manifest:
    """Every variant is kept, measured ones first and the fastest of them foremost."""
    others = [manifest for path in sources for manifest in _sides(path)]
    with locked(destination):
        own = _sides(destination) if destination.exists() else [Manifest()]
        merged = Manifest(root=own[0].root).with_entries(_joined([*own, *others]))
        merged.save(destination)
    return merged


def _joined(manifests: Sequence[Manifest]) -> list[Entry]:
    entries: dict[Identity, Entry] = {}
    for entry in (entry for manifest in manifests for entry in manifest.entries):
        known = entries.setdefault(entry.kernel, entry)
        if known != entry:
            ranked = sorted((*known.variants, *entry.variants), key=_rank)
            best = {variant.recipe.key: variant for variant in reversed(ranked)}
            entries[entry.kernel] = known.replace(variants=sorted(best.values(), key=_rank)[:MAX_VARIANTS])
    return list(entries.values())


def _rank(variant: Variant) -> tuple[int, float, str]:
    return _KINDS.index(variant.evidence.kind), -(variant.evidence.speedup or 0), variant.recipe.key


def _sides(path: Path) -> list[Manifest]:
    """A file with git's conflict markers holds two manifests."""
    ours: list[str] = []
    theirs: list[str] = []
    marker = ">>>>>>>"
    for number, line in enumerate(read_text(path, Manifest.KIND, Manifest.REMEDY).split("\n"), 1):
        if line[:7] not in _MARKERS:
            for side in compress((ours, theirs), _MARKERS[marker][1]):
                side.append(line)
        elif marker in _MARKERS[line[:7]][0]:
            marker = line[:7]
        else:
            raise _broken(path, f"the conflict marker on line {number} is out of order")
    if marker != ">>>>>>>":
        raise _broken(path, "its last conflict has no end")
    return [Manifest.parse(side, str(path)) for side in dict.fromkeys(map("\n".join, (ours, theirs)))]


def _broken(path: Path, cause: str) -> FormatError:
    return FormatError(f"cannot read the manifest {path}: {cause}. `git checkout --merge` restores the markers.")

"""Joins manifests, such as those tuned on two GPUs or on two branches."""

import re
from collections.abc import Sequence
from pathlib import Path

from passsearch.formats.capture import Identity
from passsearch.formats.document import read_text
from passsearch.formats.manifest import MAX_VARIANTS, Entry, Manifest, Variant

_CONFLICT = re.compile(r"^<{7} .*?\n(.*?)^(?:\|{7}.*?^)?={7}\r?\n(.*?)^>{7} [^\n]*\n?", re.MULTILINE | re.DOTALL)
_KINDS = ("measured", "pinned", "predicted")


def merge(destination: Path, sources: Sequence[Path]) -> Manifest:
    """Every variant is kept, measured ones first and the fastest of them foremost."""
    paths = [destination] * destination.exists() + list(sources)
    manifests = [manifest for path in paths for manifest in _sides(path)]
    entries: dict[Identity, Entry] = {}
    for entry in (entry for manifest in manifests for entry in manifest.entries):
        known = entries.setdefault(entry.kernel, entry)
        if known != entry:
            ranked = sorted((*known.variants, *entry.variants), key=_rank)
            best = {variant.recipe.key: variant for variant in reversed(ranked)}
            entries[entry.kernel] = known.replace(variants=sorted(best.values(), key=_rank)[:MAX_VARIANTS])
    merged = Manifest(root=manifests[0].root if destination.exists() else ".").with_entries(entries.values())
    merged.save(destination)
    return merged


def _rank(variant: Variant) -> tuple[int, float, str]:
    return _KINDS.index(variant.evidence.kind), -(variant.evidence.speedup or 0), variant.recipe.key


def _sides(path: Path) -> list[Manifest]:
    """A file with git's conflict markers holds two manifests."""
    text = read_text(path, Manifest.KIND, Manifest.REMEDY)
    sides = dict.fromkeys(_CONFLICT.sub(side, text) for side in (r"\1", r"\2"))
    return [Manifest.parse(side, str(path)) for side in sides]

"""Changes to a manifest's entries, which are planned first and can be shown with no writing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.locking import locked
from passsearch.formats.manifest import Entry, Manifest, Variant
from passsearch.workflow.checking import title


@dataclass(frozen=True)
class Change:
    """With no `old` it adds an entry, and with no `new` it drops one."""

    old: Entry | None
    new: Entry | None
    message: str


def keeping(entry: Entry, variants: Sequence[Variant]) -> Entry | None:
    return entry.replace(variants=variants) if variants else None


def apply_changes(path: Path, changes: Sequence[Change]) -> None:
    """Other entries stay as other commands have left them meanwhile."""
    if not (changes := [change for change in changes if change.old != change.new]):
        return
    with locked(path):
        manifest = Manifest.load(path)
        entries = {entry.kernel: entry for entry in manifest.entries}
        for old in (change.old for change in changes if change.old):
            if entries.pop(old.kernel, None) != old:
                raise PassSearchError(f"another command has changed the entry for {title(old.kernel)}. Run this again.")
        added = (change.new for change in changes if change.new)
        manifest = manifest.replace(entries=()).with_entries([*added, *entries.values()])
        manifest.save(path)
        if (bundle := Bundle(path)).folder.is_dir():
            bundle.update({}, manifest)

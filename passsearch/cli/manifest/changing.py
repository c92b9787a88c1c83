"""How `prune`, `unpin` and `reconfirm` show and write their changes."""

from collections.abc import Iterable
from pathlib import Path

from passsearch.report.terminal import printable, say
from passsearch.workflow.upkeep.changes import Change, apply_changes


def show_and_apply(path: Path, planned: Iterable[Change], is_dry_run: bool) -> None:
    changes = []
    for change in planned:
        say(printable(change.message))
        changes.append(change)
    if not (count := sum(change.old != change.new for change in changes)):
        say(f"Nothing to change in {path}.")
    elif is_dry_run:
        say(f"Entries that would change: {count}. This was a dry run, so {path} is as it was.")
    else:
        apply_changes(path, changes)
        say(f"Entries changed in {path}: {count}")

"""Finds the entries and variants to drop."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from passsearch.compile.selection import lambda_places
from passsearch.errors import PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.capture import Capture, Identity
from passsearch.formats.inventory import Inventory
from passsearch.formats.kernel_names import Naming, select
from passsearch.formats.manifest import Entry, Manifest
from passsearch.transforms.words import describe_recipe
from passsearch.workflow.checking import Problem, stale_entries, title
from passsearch.workflow.upkeep.changes import Change, keeping
from passsearch.workspace import IN_BUILD_TREE


def plan_pruning(inventory: Inventory, path: Path, includes_stale: bool) -> list[Change]:
    """An entry that this workspace cannot judge may be a teammate's, and goes only with the stale ones."""
    manifest = Manifest.load(path)
    inventory.require_captures()
    changes = list(_gone(inventory, manifest))
    if includes_stale:
        gone = {change.old.kernel for change in changes if change.old}
        rest = manifest.replace(entries=[entry for entry in manifest.entries if entry.kernel not in gone])
        changes += _stale(inventory, rest, Bundle(path))
    return changes


def _gone(inventory: Inventory, manifest: Manifest) -> Iterator[Change]:
    root = inventory.workspace.root
    has_sources = any((root / capture.unit).exists() for capture in inventory.captures)

    def is_deleted(unit: str) -> bool:
        return has_sources and not unit.startswith(IN_BUILD_TREE) and not (root / unit).exists()

    current = [c for c in inventory.captures if not (c.declined or is_deleted(c.unit) or inventory.edited_files(c))]
    ways = {(capture.unit, capture.configuration) for capture in current}
    names = {(capture.unit, kernel.name) for capture in current for kernel in capture.kernels}
    for entry in manifest.entries:
        unit = entry.kernel.unit
        if is_deleted(unit) or ((unit, entry.configuration) in ways and (unit, entry.kernel.name) not in names):
            cause = f"{unit} is gone" if is_deleted(unit) else f"{unit} no longer has {entry.kernel.name}"
            moved = _in_another_unit(entry, current, manifest)
            ending = f"moved to {moved.kernel.unit}" if moved else "dropped"
            yield Change(entry, moved, f"{title(entry.kernel)}, {entry.kernel.arch}: {ending}, since {cause}")


def _in_another_unit(entry: Entry, captures: list[Capture], manifest: Manifest) -> Entry | None:
    """The very same code may have moved to another file, or be a template's that other units hold too."""
    for capture in captures:
        for identity in map(capture.identity, capture.kernels):
            if identity.hash == entry.kernel.hash and identity.replace(unit=entry.kernel.unit) == entry.kernel:
                moved = entry.replace(kernel=identity, configuration=capture.configuration)
                return None if manifest.entry_for(identity) else moved
    return None


def _stale(inventory: Inventory, manifest: Manifest, bundle: Bundle) -> Iterator[Change]:
    problems: dict[Identity, list[Problem]] = defaultdict(list)
    for problem in stale_entries(inventory, manifest, bundle):
        if problem.kind == "outdated":
            raise PassSearchError(f"it is not known which entries are stale: {problem.message}.")
        problems[problem.kernel].append(problem)
    for entry in manifest.entries:
        if found := problems.get(entry.kernel):
            recipes = {problem.recipe for problem in found}
            kept = [] if None in recipes else [v for v in entry.variants if v.recipe.key not in recipes]
            place = f"{title(entry.kernel)}, {entry.kernel.arch}"
            cause = "it has no capture" if found[0].kind == "uncaptured" else found[0].message.partition("stale: ")[2]
            what = f"{len(recipes)} of its variants dropped" if kept else "dropped"
            yield Change(entry, keeping(entry, kept), f"{place}: {what}, since {cause}")


def plan_unpinning(inventory: Inventory, manifest: Manifest, pattern: str) -> list[Change]:
    captured, changes = inventory.namings(lambda_places(inventory, [pattern])), []
    stored = {entry.kernel: Naming(entry.kernel.name, entry.kernel.unit) for entry in manifest.entries}
    chosen = set(select(pattern, stored | captured))
    for entry in (entry for entry in manifest.entries if entry.kernel in chosen):
        if pinned := [variant for variant in entry.variants if variant.evidence.kind == "pinned"]:
            recipes = "; ".join(describe_recipe(variant.recipe) for variant in pinned)
            kept = [variant for variant in entry.variants if variant not in pinned]
            message = f"{title(entry.kernel)}, {entry.kernel.arch}: unpinned {recipes}"
            changes.append(Change(entry, keeping(entry, kept), message))
    if not changes:
        raise PassSearchError(f"no kernel that matches {pattern!r} has a pinned variant. See `passsearch report`.")
    return changes

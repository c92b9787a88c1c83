"""Writes new variants into a manifest, keeping all that they do not replace."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.locking import locked
from passsearch.formats.manifest import MAX_VARIANTS, Entry, Manifest, Variant


def merge_variants(
    new: Sequence[Variant], old: Sequence[Variant], searched: Collection[Dim3], spared: Collection[str] = ()
) -> list[Variant]:
    """A search replaces what was measured for the block shapes that it covered.

    Pinned variants stay, last, and so do those whose recipes' keys are `spared`.
    """
    recipes = {variant.recipe.key for variant in new}
    kept = [
        variant
        for variant in old
        if variant.recipe.key not in recipes
        and (variant.evidence.kind == "pinned" or variant.guard.block not in searched or variant.recipe.key in spared)
    ]
    return [*new, *kept][:MAX_VARIANTS]


def with_prediction(old: Sequence[Variant], new: Variant, block: Dim3) -> list[Variant]:
    """A prediction replaces only the earlier one for its block shape, and comes last."""
    kept = [variant for variant in old if variant.evidence.kind != "predicted" or variant.guard.block != block]
    added = [new] if all(variant.recipe.key != new.recipe.key for variant in kept) else []
    return [*kept, *added][:MAX_VARIANTS]


def write_entries(path: Path, inventory: Inventory, variants: Mapping[Kernel, Sequence[Variant]]) -> Manifest:
    """Sets these kernels' variants, and drops entries for their earlier code."""
    with locked(path):
        return _write(path, inventory, variants)


def revise_entry(
    path: Path, inventory: Inventory, kernel: Kernel, revise: Callable[[Sequence[Variant]], Sequence[Variant]]
) -> None:
    """`revise` gets the variants that the kernel has now, which another command may just have changed."""
    with locked(path):
        entry = Manifest.load_or_empty(path).entry_for(kernel.identity)
        _write(path, inventory, {kernel: revise(entry.variants if entry else ())})


def _write(path: Path, inventory: Inventory, variants: Mapping[Kernel, Sequence[Variant]]) -> Manifest:
    manifest = Manifest.load_or_empty(path)
    current = {kernel.identity for kernel in inventory.kernels}
    successors = {(k.identity.unit, k.identity.name, k.identity.arch, k.capture.configuration) for k in variants}
    rewritten = {kernel.identity for kernel in variants}

    def is_replaced(entry: Entry) -> bool:
        place = entry.kernel.unit, entry.kernel.name, entry.kernel.arch, entry.configuration
        return entry.kernel in rewritten or (entry.kernel not in current and place in successors)

    entries = [
        Entry(kernel=kernel.identity, configuration=kernel.capture.configuration, variants=tuple(found))
        for kernel, found in variants.items()
        if found
    ]
    manifest = manifest.replace(entries=[e for e in manifest.entries if not is_replaced(e)]).with_entries(entries)
    # Where PASSSEARCH_DIR names the workspace of a folder further up, the wrapper names units from there.
    for root in (inventory.workspace.root, inventory.workspace.path.parent):
        if any((root / entry.kernel.unit).exists() for entry in entries):
            manifest = manifest.replace(root=os.path.relpath(root, path.parent.resolve()))
            break
    if not path.exists() or manifest != Manifest.load(path):
        manifest.save(path)
    return manifest

"""The code of the variants that a manifest gives."""

import contextlib
from collections.abc import Iterator

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.selection import matching
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.transforms.words import describe_recipe


def variant_texts(inventory: Inventory, manifest: Manifest, pattern: str, as_ir: bool) -> Iterator[str]:
    """Each text is a whole module."""
    found = [(k, entry) for k in matching(inventory, pattern) if (entry := manifest.entry_for(k.identity))]
    if not found:
        raise PassSearchError(
            f"the manifest has no current entry for {pattern!r}. Write one with `passsearch tune` or `passsearch pin`."
        )
    variants = [(kernel, variant) for kernel, entry in found for variant in entry.variants]
    variants = [(kernel, variant) for kernel, variant in variants if variant.recipe.route == "llvm" or not as_ir]
    if as_ir and not variants:
        raise PassSearchError(
            "these variants take the vendor route or the source route, which have no LLVM IR. Use --ptx."
        )
    with contextlib.closing(Sandbox()) as sandbox:
        for kernel, variant in variants:
            unit = UnitCode.load(inventory.workspace, kernel.capture)
            compiler = KernelCompiler(unit, kernel.code)
            heading = f"{kernel.code.name}, {kernel.identity.arch}: {describe_recipe(variant.recipe)}"
            if as_ir:
                yield f"; {heading}\n{compiler.recompiled_ir(variant, sandbox)}"
            else:
                fragment = compiler.recompile(variant, sandbox).fragment
                yield f"// {heading}\n{unit.ptx.subset(fragment.references)}\n{fragment.text}"

"""Writes the PTX of a manifest's variants beside it."""

import contextlib
from pathlib import Path

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splitting import stored_compilers
from passsearch.errors import UnsafeError
from passsearch.formats.bundle import Bundle
from passsearch.formats.inventory import Inventory
from passsearch.formats.locking import locked
from passsearch.formats.manifest import Manifest
from passsearch.toolchain import has_mlir


def refresh_bundle(inventory: Inventory, path: Path, create: bool) -> None:
    """A bundle that exists is always kept in step with its manifest."""
    bundle = Bundle(path)
    with locked(path):
        if create or bundle.folder.is_dir():
            _fill(bundle, inventory, Manifest.load(path))


def _fill(bundle: Bundle, inventory: Inventory, manifest: Manifest) -> None:
    new, wanted = {}, {e.kernel: [v for v in e.variants if v.recipe.route == "llvm"] for e in manifest.entries}
    kernels = (kernel for kernel in inventory.kernels if wanted.get(kernel.identity))
    with contextlib.closing(Sandbox()) as sandbox:
        for kernel, compiler in stored_compilers(inventory.workspace, kernels, sandbox):
            for variant in wanted[kernel.identity]:
                if compiler.needs_mlir(variant.recipe) and not has_mlir():
                    continue
                try:
                    compiled = compiler.recompile(variant, sandbox)
                except UnsafeError:
                    continue
                # A variant that this host does not reproduce keeps the file it has.
                if compiled.fragment.hash(compiler.unit.ptx) == variant.ptx_hash:
                    new[bundle.path(kernel.code.hash, variant)] = compiled.portable_ptx, compiled.guard == variant.guard
    bundle.update(new, manifest)

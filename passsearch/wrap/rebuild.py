"""Compiles a manifest's variant again, and checks that it is the one the manifest describes."""

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import CompiledVariant, KernelCompiler
from passsearch.errors import DeclinedError
from passsearch.formats.bundle import Bundle
from passsearch.formats.manifest import Toolchain, Variant
from passsearch.wrap.matching import toolchain_change


def rebuild(
    compiler: KernelCompiler, variant: Variant, toolchain: Toolchain, bundle: Bundle, sandbox: Sandbox
) -> CompiledVariant:
    """Raises a PassSearchError that says why the variant is stale."""
    if change := toolchain_change(variant.toolchain, toolchain):
        raise DeclinedError(change)
    bundled = bundle.read(compiler.kernel.hash, variant)
    compiled = compiler.compile(variant.recipe, sandbox, (bundled, variant.guard) if bundled else None)
    if compiled.fragment.hash(compiler.unit.ptx) != variant.ptx_hash:
        if bundled:
            raise DeclinedError(f"{bundle.path(compiler.kernel.hash, variant)} is not the code that was tuned")
        tuned_with = variant.toolchain.llvm
        versions = f" (LLVM is {compiled.llvm}, not {tuned_with})" if compiled.llvm != tuned_with else ""
        raise DeclinedError(f"its recipe now yields other code{versions}")
    if compiled.guard != variant.guard:
        raise DeclinedError("its guard is not the one that its recipe needs")
    return compiled

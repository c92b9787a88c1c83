"""Compiles a manifest's variant again, and checks that it is the one the manifest describes."""

from dataclasses import replace

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import CompiledVariant, KernelCompiler
from passsearch.errors import DeclinedError, UnsafeError
from passsearch.formats.bundle import Bundle, is_early
from passsearch.formats.guard import Guard
from passsearch.formats.manifest import Toolchain, Variant
from passsearch.guard.admission import applied_guard
from passsearch.toolchain import has_llvm
from passsearch.wrap.matching import BLIND_HASH, CORRECTED, toolchain_change

_FLUSHING = f"{CORRECTED}: its code treated denormals or NaNs otherwise than the baseline does"


def needs_llvm(bundle: Bundle, kernel_hash: str, variant: Variant) -> bool:
    bundled = bundle.read(kernel_hash, variant)
    return variant.recipe.route == "llvm" and (not bundled or (is_early(bundled) and has_llvm()))


def rebuild(
    compiler: KernelCompiler, variant: Variant, toolchain: Toolchain, bundle: Bundle, sandbox: Sandbox
) -> CompiledVariant:
    """Raises a PassSearchError that says why the variant is stale."""
    if change := toolchain_change(variant.toolchain, toolchain):
        raise DeclinedError(change)
    bundled, guard = bundle.read(compiler.kernel.hash, variant), variant.guard
    try:
        if bundled and is_early(bundled):
            guard = _guard_for_early_bundle(compiler, variant, sandbox)
        if bundled:
            compiled = compiler.compile(variant.recipe, sandbox, (bundled, guard))
        else:
            compiled = compiler.recompile(variant, sandbox)
    except UnsafeError as error:
        raise DeclinedError(f"{CORRECTED}: {error}") from error
    if compiled.fragment.hash(compiler.unit.ptx) != variant.ptx_hash:
        if compiled.fragment.hash(compiler.unit.ptx, is_blind=True) == variant.ptx_hash:
            raise DeclinedError(BLIND_HASH)
        if bundled:
            raise DeclinedError(f"{bundle.path(compiler.kernel.hash, variant)} is not the code that was tuned")
        causes = [_FLUSHING] * compiled.is_protected
        if compiled.llvm != variant.toolchain.llvm:
            causes.append(f"its recipe now yields other code (LLVM is {compiled.llvm}, not {variant.toolchain.llvm})")
        raise DeclinedError("; or ".join(causes) or "its recipe now yields other code")
    return replace(compiled, guard=applied_guard(variant.guard, compiled.guard))


def _guard_for_early_bundle(compiler: KernelCompiler, variant: Variant, sandbox: Sandbox) -> Guard:
    """Compiles the recipe to look for what has been corrected. A host that cannot do so trusts no extent."""
    if not has_llvm() or compiler.needs_mlir(variant.recipe) or compiler.llvm_obstacle(sandbox):
        return variant.guard.replace(disjoint=[pointer.replace(extent=None) for pointer in variant.guard.disjoint])
    compiler.check_format_1(sandbox)
    compiled = compiler.recompile(variant, sandbox)
    if compiled.is_protected and compiled.fragment.hash(compiler.unit.ptx) != variant.ptx_hash:
        raise DeclinedError(_FLUSHING)
    return compiled.guard

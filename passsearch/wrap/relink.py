"""Repeats the last steps of a build, with variants in the device code and guards in the host code."""

from dataclasses import dataclass, field
from pathlib import Path

from passsearch.compile.functors import functor_variable
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splitting import compilers_for
from passsearch.compile.unit import UnitCode
from passsearch.errors import PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.inventory import bare_name
from passsearch.formats.lowerings import Lowerings
from passsearch.formats.manifest import Toolchain
from passsearch.guard.admission import conditions_of
from passsearch.guard.functor import functor_of
from passsearch.guard.source import GuardedVariant
from passsearch.nvidia.plan.model import DeviceCode, Plan, Unit
from passsearch.toolchain import cuda_tool_version
from passsearch.wrap.device_code import arithmetic_of, emit_bitcode, read_bitcode, read_ptx
from passsearch.wrap.guarding import add_guards
from passsearch.wrap.matching import Matches, is_wanted
from passsearch.wrap.parameter_source import add_parameters
from passsearch.wrap.rebuild import needs_llvm, rebuild


@dataclass
class TunedDevice:
    device: DeviceCode
    fragments: list[str] = field(default_factory=list)
    variants: list[GuardedVariant] = field(default_factory=list)


def compile_device(
    plan: Plan,
    unit: Unit,
    device: DeviceCode,
    matches: Matches,
    bundle: Bundle,
    root: Path,
    sandbox: Sandbox,
    problems: list[str],
) -> TunedDevice:
    """Compiles the matching variants. Each one that has gone stale adds to `problems`."""
    assert device.assemble
    wanted = [(kernel, [v for v in entry.variants if is_wanted(v)]) for kernel, entry in matches.entries]
    if any(needs_llvm(bundle, kernel.hash, variant) for kernel, variants in wanted for variant in variants):
        sandbox.start()
        emit_bitcode(device, plan.step_environment)
    libdevice = device.libdevice.read_bytes() if device.libdevice else None
    code = UnitCode(
        ptx_text=read_ptx(device),
        bitcode=read_bitcode(device),
        libdevice=libdevice,
        arithmetic=arithmetic_of(device),
        relocatable=device.relocatable,
        weak_stubs=unit.weak_stubs,
        is_clang=plan.compiler == "clang",
        lowerings=Lowerings.load(device.lowerings) if device.lowerings else None,
        ptxas=device.assemble.argv[0],
        ptxas_flags=(f"-arch={device.arch}", *device.ptxas_flags),
    )
    if declared := [kernel for kernel, variants in wanted if any(v.recipe.route == "source" for v in variants)]:
        add_parameters(code, plan, device, declared, root, problems)
    ptxas = cuda_tool_version(Path(device.assemble.argv[0]))
    toolchain = Toolchain(compiler=plan.compiler, ptxas=ptxas, ptxas_flags=device.ptxas_flags)
    tuned = TunedDevice(device)
    compilers = compilers_for(code, [kernel for kernel, _ in wanted], sandbox)
    for (kernel, variants), compiler in zip(wanted, compilers, strict=True):
        for variant in variants:
            try:
                compiled = rebuild(compiler, variant, toolchain, bundle, sandbox)
            except PassSearchError as error:
                problems.append(f"the entry for {bare_name(kernel.name)} is stale: {str(error).rstrip('.')}")
                continue
            tuned.fragments.append(compiled.fragment.text)
            functor = functor_of(conditions_of(compiled.guard))
            variable = functor_variable(compiler.unit.ptx, kernel.mangled, functor) if functor else ""
            symbol = compiled.fragment.symbol
            tuned.variants.append(GuardedVariant(kernel.mangled, symbol, device.arch, compiled.guard, variable))
    return tuned


def relink(plan: Plan, tuned: list[tuple[Unit, list[TunedDevice]]], scratch: Path) -> None:
    environment = plan.step_environment
    for index, (unit, devices) in enumerate(tuned):
        for tuned_device in devices:
            # Another ptxas run, and the PTX that is embedded for later GPUs, keep the plain file.
            device = tuned_device.device
            assert device.assemble
            spliced = scratch / f"{device.ptx.stem}.{device.arch}.tuned.ptx"
            spliced.write_text("\n".join([read_ptx(device), *tuned_device.fragments]), errors="surrogateescape")
            device.assemble.replacing(str(device.ptx), str(spliced)).run(environment)
        unit.bundle.run(environment)
        unit.compile_host.run(environment)
        variants = [variant for device in devices for variant in device.variants]
        add_guards(unit, variants, scratch / f"guard{index}", environment)
    if not plan.keeps_objects:
        for unit in plan.units:
            if all(unit is not other for other, _ in tuned):
                unit.bundle.run(environment)
                unit.compile_host.run(environment)
    for step in plan.finish:
        step.run(environment)

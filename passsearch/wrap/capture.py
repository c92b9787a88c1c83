"""Saves a build's device code in the workspace."""

import contextlib
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from passsearch.errors import DeclinedError, FormatError, NoObjectError, warn
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Capture, CapturedKernel, Invocation, code_store, object_prefix
from passsearch.formats.project.declarations import applicable, read_declarations
from passsearch.formats.project.parameters import UnitParameters
from passsearch.nvidia.identity import identify
from passsearch.nvidia.plan.arguments import cuda_sources, expand, option_value
from passsearch.nvidia.plan.model import DeviceCode, Plan, Unit
from passsearch.nvidia.plan.source_flags import source_flags
from passsearch.nvidia.ptx import PtxModule
from passsearch.workspace import ROOT_VARIABLE, WORKSPACE_NAME, Workspace, source_root, unit_name
from passsearch.wrap.device_code import arithmetic_of, configuration_of, emit_bitcode, read_bitcode, read_ptx
from passsearch.wrap.inputs import listed_inputs


def capture_build(plan: Plan, wait_for_compiler: Callable[[], int]) -> None:
    devices = {device.bitcode: device for unit in plan.units for device in unit.devices if not device.declined}
    finished = threading.Event()
    with ThreadPoolExecutor(max_workers=1) as beside:
        for device in devices.values():
            beside.submit(_emit_when_ready, plan, device, finished)
        try:
            failed = wait_for_compiler()
        finally:
            finished.set()
    if failed:
        return
    for unit in plan.units:
        workspace = _workspace_for(unit.source)
        output = os.path.relpath(plan.outputs[-1] if plan.finish else unit.object, workspace.root)
        named = Capture(unit=unit_name(unit.source, workspace.root), output=output)
        if plan.compiler == "clang":
            unit.bundle.run(plan.step_environment)
        captures = [_capture(plan, unit, device, workspace, named) for device in unit.devices]
        # Embedded PTX is worth a mention only where there is no machine code.
        assembled = [capture for capture in captures if capture.cubin]
        _replace_captures(workspace, assembled or captures)


def capture_declined(sources: Sequence[Path], words: Sequence[str], reason: DeclinedError) -> None:
    for source in sources:
        workspace = _workspace_for(source)
        default = source.stem + ("" if isinstance(reason, NoObjectError) else ".o")
        output = os.path.relpath(option_value(words, "-o", "--output-file") or default, workspace.root)
        _replace_captures(
            workspace, [Capture(unit=unit_name(source, workspace.root), output=output, declined=str(reason))]
        )


def _workspace_for(source: Path) -> Workspace:
    workspace, folders = Workspace.of(source_root(source)), source.resolve().parents
    if built := os.environ.get(ROOT_VARIABLE):
        if Path(built) in folders or workspace.builds in folders:
            workspace = Workspace.of(Path(built))
    elif workspace.path.name == WORKSPACE_NAME and workspace.path.parent in folders:
        # PASSSEARCH_DIR names a project's own workspace, and the source may lie in one of its submodules.
        workspace = Workspace.of(workspace.path.parent)
    workspace.create()
    return workspace


def _emit_when_ready(plan: Plan, device: DeviceCode, finished: threading.Event) -> None:
    """nvcc's bitcode needs files that the plain build makes, and only a unit with kernels needs bitcode."""
    if plan.compiler == "nvcc":
        # With --keep, a cubin from an earlier build says nothing about this one.
        if not device.cubin or device.cubin.exists():
            finished.wait()
        while not (finished.wait(0.01) or (device.cubin and device.cubin.exists())):
            pass
        if ".entry" not in read_ptx(device):
            return
    emit_bitcode(device, plan.step_environment)


def _capture(plan: Plan, unit: Unit, device: DeviceCode, workspace: Workspace, named: Capture) -> Capture:
    store, arithmetic = code_store(workspace), arithmetic_of(device)
    try:
        ptx = PtxModule(read_ptx(device))
    except DeclinedError as error:
        return named.replace(arch=device.arch, declined=str(error))
    kernels = [identify(ptx, entry, arithmetic) for entry in ptx.entries]
    bitcode = read_bitcode(device) if kernels else None
    lowerings = _candidates(device.lowerings) if device.lowerings and not device.declined else None
    return named.replace(
        arch=device.arch,
        declined=device.declined,
        kernels=kernels,
        source_digest=digest(unit.source.read_bytes()),
        compiler=plan.compiler,
        configuration=configuration_of(plan.compiler, unit, device),
        arithmetic=arithmetic,
        relocatable=device.relocatable,
        weak_stubs=unit.weak_stubs,
        ptxas=os.path.abspath(device.assemble.argv[0]) if device.assemble else "",
        ptxas_flags=device.ptxas_flags,
        ptx=store.put(device.ptx.read_bytes()),
        cubin=store.put(device.cubin.read_bytes()) if device.cubin else None,
        bitcode=store.put(bitcode) if bitcode else None,
        libdevice=store.put(device.libdevice.read_bytes()) if (bitcode or lowerings) and device.libdevice else None,
        inputs=store.put(listed_inputs(unit, device, workspace.root)) if kernels else None,
        invocation=_invocation(plan, unit, workspace.root) if kernels else None,
        lowerings=store.put(lowerings) if lowerings else None,
        fatbin_checksum=zlib.crc32(unit.fatbin.read_bytes()) if unit.fatbin.is_file() else None,
        parameters=None if device.declined else _parameters(plan, device, kernels, workspace),
    )


def _invocation(plan: Plan, unit: Unit, root: Path) -> Invocation | None:
    words, folder = expand(plan.compiler, plan.command[1:]), os.path.relpath(os.curdir, root)
    source = next((word for word in cuda_sources(words) if Path(word).resolve() == unit.source.resolve()), None)
    if not (source and f"{folder}{source}".isprintable()):
        return None
    return Invocation(folder=folder, source=source, flags=tuple(source_flags(words)))


@cache
def _candidates(path: Path) -> bytes:
    """They are all lowered now, so that no host that tunes this capture needs MLIR."""
    from passsearch.compile.mlir.lowering import EXPLORING_SECONDS, explored
    from passsearch.compile.sandbox import Sandbox
    from passsearch.formats.lowerings import Lowerings

    with contextlib.closing(Sandbox(EXPLORING_SECONDS)) as sandbox:
        return explored(Lowerings.load(path), sandbox).packed()


def _parameters(
    plan: Plan, device: DeviceCode, kernels: Sequence[CapturedKernel], workspace: Workspace
) -> UnitParameters | None:
    try:
        declarations = applicable(kernels, read_declarations(workspace.root) or ()) if kernels else ()
    except FormatError as error:
        warn(f"no parameters were captured: {error}")
        return None
    if not declarations:
        return None
    # Most units declare nothing, and do not pay for this import.
    from passsearch.wrap.parameter_source import save_parameters

    return save_parameters(device, plan.step_environment, declarations, code_store(workspace).put)


def _replace_captures(workspace: Workspace, captures: Sequence[Capture]) -> None:
    current = {capture.path_in(workspace): capture for capture in captures}
    for path, capture in current.items():
        capture.save(path)
    prefix = object_prefix(captures[0].unit, captures[0].output)
    for path in workspace.captures.iterdir():
        if path.name.startswith(prefix) and path not in current:
            path.unlink(missing_ok=True)

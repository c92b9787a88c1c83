"""Reads clang's plan from `-###`."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from passsearch.errors import DeclinedError, NoObjectError, RejectedError
from passsearch.nvidia.plan.host_flags import guard_flags
from passsearch.nvidia.plan.model import DeviceCode, Plan, Step, Unit, macros_of, ptxas_flags, without

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')

# clang deletes its temporary files, and -save-temps changes how it compiles. So a stand-in for ptxas,
# found through COMPILER_PATH, keeps ptxas's input and output under their name without the random part.
_PTXAS_STAND_IN = """#!/bin/sh
{ptxas} "$@" || exit
for word; do
  case $previous in --output-file) cubin=$word ;; esac
  case $word in *.s) ptx=$word ;; esac
  previous=$word
done
name=${{ptx##*/}}
kept={kept}/${{name%-*}}
cp -- "$ptx" "$kept.ptx" && cp -- "$cubin" "$kept.cubin"
exit 0
"""


def read_plan(compiler: str, arguments: Sequence[str], words: Sequence[str], scratch: Path) -> Plan:
    """Raises DeclinedError where the command line yields no object with machine code."""
    if any(word in ("-fgpu-rdc", "-fcuda-rdc") or word.startswith("-foffload-lto") for word in words):
        raise DeclinedError("clang's separate compilation (-fgpu-rdc) makes the machine code at link time")
    if any(word.lstrip("-").startswith(("save-temps", "ptxas-path")) for word in words):
        raise DeclinedError("-save-temps and --ptxas-path hide clang's intermediate files from the wrapper")
    environment = {**os.environ, "TMPDIR": str(scratch)}
    dry_run = subprocess.run(
        [compiler, "-###", *arguments],
        env=environment,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if dry_run.returncode:
        raise RejectedError("clang rejects the command line")
    steps = [_step(line) for line in dry_run.stderr.splitlines() if line.startswith(' "')]
    hosts = [step for step in steps if step.value("-fcuda-include-gpubinary") and "-emit-llvm" not in step.argv]
    if not hosts or any("-S" in host.argv for host in hosts):
        raise NoObjectError("the command writes no object file")
    units = [_unit(compiler, words, host, steps, scratch) for host in hosts]
    devices = [device for unit in units for device in unit.devices]
    kept = [scratch / device.ptx.name.rpartition("-")[0] for device in devices]
    if len(set(kept)) < len(kept):
        raise DeclinedError("two sources in one command have the same base name")
    moves = [(Path(f"{name}.ptx"), device.ptx) for name, device in zip(kept, devices, strict=True)]
    moves += [(Path(f"{name}.cubin"), d.cubin) for name, d in zip(kept, devices, strict=True) if d.cubin]
    others = [s for s in steps if s not in hosts and s.tool not in ("ptxas", "fatbinary") and not _is_device(s)]
    links = bool(others) and "-cc1" not in others[-1].argv
    return Plan(
        compiler="clang",
        command=[compiler, *arguments],
        command_environment=_with_stand_in(next(step for step in steps if step.tool == "ptxas"), scratch),
        step_environment=environment,
        units=units,
        finish=others if links else [],
        outputs=[Path(others[-1].value("-o") or "a.out")] if links else [unit.object for unit in units],
        dependency_files=[Path(file) for host in hosts if (file := host.value("-dependency-file"))],
        moves=moves,
        keeps_objects=not links,
    )


def _step(line: str) -> Step:
    return Step(tuple(re.sub(r"\\(.)", r"\1", word) for word in _QUOTED.findall(line)))


def _is_device(step: Step) -> bool:
    return "-fcuda-is-device" in step.argv


def _with_stand_in(ptxas: Step, scratch: Path) -> dict[str, str]:
    stand_in = scratch / "bin" / "ptxas"
    stand_in.parent.mkdir()
    stand_in.write_text(_PTXAS_STAND_IN.format(ptxas=shlex.quote(ptxas.argv[0]), kept=shlex.quote(str(scratch))))
    stand_in.chmod(0o700)
    if not os.access(stand_in, os.X_OK):
        raise DeclinedError("programs cannot run from the temporary folder; set TMPDIR to another")
    search = os.pathsep.join(filter(None, (str(stand_in.parent), os.environ.get("COMPILER_PATH"))))
    return {**os.environ, "COMPILER_PATH": search}


def _unit(compiler: str, words: Sequence[str], host: Step, steps: list[Step], scratch: Path) -> Unit:
    fatbin = host.value("-fcuda-include-gpubinary") or ""
    bundle = next((step for step in steps if step.tool == "fatbinary" and fatbin in step.argv), None)
    runs = [
        step
        for step in steps
        if step.tool == "ptxas" and bundle and any(w.endswith(f"={step.value('--output-file')}") for w in bundle.argv)
    ]
    if not bundle or not runs:
        raise DeclinedError("clang's plan has no ptxas run for this source")
    toolkit = Path(runs[0].argv[0]).parent.parent
    lto = [word for word in host.argv if word.startswith("-flto")]
    machine_code = Step(tuple(without(host.argv, lto))).replacing("-emit-llvm-bc", "-emit-obj")
    return Unit(
        source=Path(host.argv[-1]).absolute(),
        devices=[_device(run, steps, scratch) for run in runs],
        bundle=bundle,
        fatbin=Path(fatbin),
        compile_host=machine_code,
        # The guard's unsigned arithmetic wraps on purpose, and CFI needs link-time optimisation.
        compile_guard=Step((compiler, *guard_flags(words), "-fno-sanitize=integer,cfi", f"-I{toolkit / 'include'}")),
        object=Path(host.value("-o") or ""),
        macros=macros_of(host.argv),
        weak_stubs=True,
    )


def _device(ptxas: Step, steps: list[Step], scratch: Path) -> DeviceCode:
    front_end = next((step for step in steps if _is_device(step) and step.value("-o") in ptxas.argv), None)
    if front_end is None:
        raise DeclinedError("clang's plan has no device compile for this source")
    ptx, bitcode = front_end.value("-o") or "", scratch / f"{steps.index(front_end)}.bc"
    reporting = ("-o", "-dependency-file", "-MT", "-serialize-diagnostic-file")
    program, cc1, *rest = without(front_end.argv, ("-S", "-MP", "-sys-header-deps"), reporting)
    # Line tables let `passsearch kernels` say where a lambda is.
    unoptimised = (
        "-debug-info-kind=line-tables-only",
        "-emit-llvm-bc",
        "-disable-llvm-passes",
        "-o",
        str(bitcode),
    )
    headers = ("-dependency-file", f"{bitcode}.d", "-MT", "headers", "-sys-header-deps")
    flushes = (front_end.value("-fdenormal-fp-math-f32") or "").startswith("preserve-sign")
    is_debug = "-O0" in ptxas.argv or "-g" in ptxas.argv
    return DeviceCode(
        arch=ptxas.value("--gpu-name") or "",
        ptx=Path(ptx),
        emit_bitcode=Step((program, cc1, *unoptimised, *headers, *rest)),
        bitcode=bitcode,
        arithmetic={
            "flush_denormals": flushes,
            "precise_square_root": "-fcuda-prec-sqrt" in front_end.argv,
            "fused_multiply_add": front_end.value("-ffp-contract") not in ("off", "on"),
            "fast_math": "-ffast-math" in front_end.argv,
        },
        assemble=ptxas,
        cubin=Path(ptxas.value("--output-file") or ""),
        ptxas_flags=ptxas_flags(ptxas, ptx),
        declined="an unoptimised or device debug build is not tuned; add -O2 or -O3" if is_debug else "",
    )

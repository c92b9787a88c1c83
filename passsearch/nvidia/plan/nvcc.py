"""Reads nvcc's plan from its dry run."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from passsearch.errors import DeclinedError, NoObjectError, RejectedError
from passsearch.nvidia.plan.arguments import expand, option_value
from passsearch.nvidia.plan.host_flags import guard_flags
from passsearch.nvidia.plan.model import DeviceCode, Plan, Step, Unit, macros_of, ptxas_flags, without

_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
# With --threads, nvcc collects each step's output in files.
_REDIRECTION = re.compile(r"\s+> [^>]*_stdout\"? 2>[^>]*_stderr\"?$")
_DEPENDENCIES = "-- Filter Dependencies -- > "
_KEEP = frozenset({"--keep", "-keep", "--save-temps", "-save-temps"})
SIDE_OUTPUTS = ("--gen_c_file_name", "--stub_file_name", "--gen_device_file_name")
# It overrides --keep-dir, so the files that our --keep saves do not go with the scratch folder.
_BESIDE_OBJECT = frozenset({"--objdir-as-tempdir", "-objtemp"})
_INTERMEDIATES = {
    "cudafe++": ("--gen_c_file_name", "--module_id_file_name"),
    "cicc": ("-o", *SIDE_OUTPUTS),
    "ptxas": ("-o",),
    "fatbinary": ("--create", "--embedded-fatbin"),
}

# cicc's back-end options in CUDA 12 and 13. Its front end, which writes the bitcode, rejects them.
_BACK_END_VALUED = (
    "-arch",
    "-o",
    "-ftz",
    "-prec_div",
    "-prec_sqrt",
    "-fmad",
    "-maxreg",
    "-olto",
    "-split-compile",
)
_BACK_END_FLAGS = (
    "-m64", "--no-version-ident", "-fast-math", "-kernel-params-are-restrict", "-generate-line-info",
    "-inline-info", "-show-src", "-g", "-O0", "-O1", "-O2", "-O3", "-w", "-Werror", "--device-c",
    "-extra-device-vectorization", "-new-nvvm-remat", "--gen_div_approx_ftz",
)  # fmt: skip


def read_plan(compiler: str, arguments: Sequence[str], words: Sequence[str], scratch: Path) -> Plan:
    """Raises DeclinedError where the command line yields no object with machine code."""
    if not _KEEP.isdisjoint(words):
        keep = []
    elif option_value(words, "--keep-dir", "-keep-dir") is None:
        keep = ["--keep", "--keep-dir", str(scratch)]
    else:
        raise DeclinedError("--keep-dir is given without --keep")
    command = [compiler, *keep, *arguments]
    dry_run = subprocess.run(
        [compiler, "--dryrun", *command[1:]],
        env=_untimed_environment(words),
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if dry_run.returncode:
        raise RejectedError("nvcc rejects the command line")
    environment, steps, dependency_files = _parse(dry_run.stderr)
    units = _units(steps, environment, scratch)
    last_host_step = max(steps.index(unit.compile_host) for unit in units)
    finish = steps[last_host_step + 1 :]
    if any(step.tool not in ("rm", "nvlink", "fatbinary") and not _output(step) for step in finish):
        raise DeclinedError("nvcc also runs the program, or ends in a step that is not known")
    outputs = [Path(_output(finish[-1]) or "")] if finish else [unit.object for unit in units]
    for unit in units:
        # Without these, the tuned object would differ from run to run, or hold no machine code to redirect.
        unit.compile_host = unit.compile_host.adding("-fno-lto", f"-fdebug-prefix-map={scratch}=.")
    plan = Plan("nvcc", command, dict(os.environ), environment, units, finish, outputs, dependency_files)
    if keep and not _BESIDE_OBJECT.isdisjoint(words):
        plan.temporaries = _intermediate_files(steps)
    return plan


def _untimed_environment(words: Sequence[str]) -> dict[str, str]:
    """A dry run adds rows to the table of --time too. The last such option counts."""
    if option_value(words, "--time", "-time") is None:
        return dict(os.environ)
    return {**os.environ, "NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} --time {os.devnull}"}


def _intermediate_files(steps: list[Step]) -> list[Path]:
    files = [step.value("-o") for step in steps if "-E" in step.argv]
    files += [step.value(option) for step in steps for option in _INTERMEDIATES.get(step.tool, ())]
    return [Path(file) for file in files if file]


def _output(step: Step) -> str | None:
    is_archiver = step.argv[1:2] == ("cr",) and len(step.argv) > 2
    return step.argv[2] if is_archiver else step.value("-o")


def _parse(dry_run: str) -> tuple[dict[str, str], list[Step], list[Path]]:
    environment = dict(os.environ)
    steps, dependency_files = [], []
    for line in (_REDIRECTION.sub("", line[3:].strip()) for line in dry_run.splitlines() if line.startswith("#$ ")):
        if assignment := _ASSIGNMENT.fullmatch(line):
            environment[assignment[1]] = assignment[2]
        elif line.startswith(_DEPENDENCIES):
            dependency_files.append(Path(line.removeprefix(_DEPENDENCIES).strip('"')))
        elif line and not line.startswith("--"):
            try:
                program, *rest = shlex.split(line)
            except ValueError as error:
                raise DeclinedError(f"nvcc's plan has a line that cannot be split: {error}") from error
            program = re.sub(r"\$(\w+)", lambda name: environment.get(name[1], ""), program)
            if os.path.basename(program) == "ptxas":
                program = shutil.which(program, path=environment["PATH"]) or program
            steps.append(Step((program, *rest), "rm -f " + shlex.join(rest) if program == "rm" else line))
    return environment, steps, dependency_files


def _units(steps: list[Step], environment: dict[str, str], scratch: Path) -> list[Unit]:
    front_ends = [step for step in steps if step.tool == "cudafe++"]
    host_sources = [step.value("--gen_c_file_name") for step in front_ends]
    if len(set(host_sources)) < len(host_sources):
        raise DeclinedError("two sources in one command have the same base name")
    if not front_ends:
        raise NoObjectError("the command writes no object file")
    return [_unit(front_end, steps, environment, scratch) for front_end in front_ends]


def _unit(front_end: Step, steps: list[Step], environment: dict[str, str], scratch: Path) -> Unit:
    source, host_source = front_end.value("--orig_src_path_name"), front_end.value("--gen_c_file_name")
    compiles = [step for step in steps if step.tool == "cicc" and step.value("--orig_src_path_name") == source]
    if any(step.value("-olto") or "-lto" in step.argv for step in compiles):
        raise DeclinedError("link-time optimisation (-dlto) makes the machine code, after the wrapper")
    devices = [device for step in compiles for device in _devices(step, steps, environment, scratch)]
    host = next((step for step in steps if host_source in step.argv and "-c" in step.argv), None)
    images = tuple(f"file={device.cubin or device.ptx}" for device in devices)
    bundle = next((s for s in steps if s.tool == "fatbinary" and any(w.endswith(images) for w in s.argv)), None)
    if not (source and host and bundle):
        raise NoObjectError("the command writes no object file")
    preprocess = [step for step in steps if "-E" in step.argv and step.value("-o") in front_end.argv]
    includes = shlex.split(environment.get("INCLUDES", ""))
    return Unit(
        source=Path(source),
        devices=devices,
        bundle=bundle,
        fatbin=Path(bundle.value("--create") or ""),
        compile_host=host,
        compile_guard=Step((host.argv[0], *guard_flags(expand(host.tool, host.argv[1:])), *includes)),
        object=Path(host.value("-o") or ""),
        macros=macros_of([word for step in preprocess for word in step.argv]),
        weak_stubs="--static-host-stub" not in front_end.argv,
    )


def _devices(cicc: Step, steps: list[Step], environment: dict[str, str], scratch: Path) -> list[DeviceCode]:
    ptx, virtual_arch = cicc.value("-o") or "", cicc.value("-arch") or ""
    if not ptx.endswith(".ptx") or not virtual_arch:
        raise DeclinedError("nvcc's device compiler writes no PTX")
    bitcode = scratch / f"{steps.index(cicc)}.bc"
    libdevice = Path(environment.get("NVVMIR_LIBRARY_DIR", "")) / "libdevice.10.bc"

    def device(assemble: Step | None) -> DeviceCode:
        code = DeviceCode(virtual_arch, Path(ptx), _bitcode_step(cicc, bitcode), bitcode, _arithmetic(cicc))
        code.libdevice = libdevice if libdevice.exists() else None
        code.preprocess = next((step for step in steps if "-E" in step.argv and step.value("-o") in cicc.argv), None)
        code.compile = cicc
        if assemble is None:
            code.declined = "only PTX is embedded; add machine code with -arch=sm_XX"
            return code
        code.arch = assemble.value("-arch", "--gpu-name") or virtual_arch
        code.assemble, code.cubin = assemble, Path(assemble.value("-o") or "")
        code.ptxas_flags = ptxas_flags(assemble, ptx)
        code.relocatable = not {"-c", "--compile-only"}.isdisjoint(assemble.argv)
        if not {"-g", "--device-debug"}.isdisjoint(assemble.argv):
            code.declined = "a device debug build (-G) is not tuned"
        return code

    # Where only PTX is embedded, nvcc still runs ptxas to check it, with no output file.
    runs = [step for step in steps if step.tool == "ptxas" and ptx in step.argv and step.value("-o")]
    return [device(run) for run in runs] or [device(None)]


def _bitcode_step(cicc: Step, bitcode: Path) -> Step:
    """Runs cicc's front end alone. NVIDIA does not document this mode, so callers allow for its failure."""
    kept = without(cicc.argv[1:], _BACK_END_FLAGS, (*_BACK_END_VALUED, *SIDE_OUTPUTS))
    side_outputs = [word for option in SIDE_OUTPUTS for word in (option, f"{bitcode}{option}")]
    relocatable = ["--device-c"] if "--device-c" in cicc.argv else []
    target = ["--nv_arch", cicc.value("-arch") or "", "--m64", "--emit-llvm-bc", "-o", str(bitcode)]
    return Step((cicc.argv[0], "-lgenfe", *relocatable, *side_outputs, *target, *kept))


def _arithmetic(cicc: Step) -> dict[str, bool]:
    return {
        "flush_denormals": cicc.value("-ftz") == "1",
        "precise_division": cicc.value("-prec_div") != "0",
        "precise_square_root": cicc.value("-prec_sqrt") != "0",
        "fused_multiply_add": cicc.value("-fmad") != "0",
        "fast_math": "-fast-math" in cicc.argv,
    }

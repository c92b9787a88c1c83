"""Sends an object's launches through guard code that is linked into it."""

import shlex
import shutil
import subprocess
from pathlib import Path

from passsearch.errors import DeclinedError, PassSearchError, warn
from passsearch.guard.source import GuardedVariant, guard_source, redirects_for
from passsearch.nvidia.elf import global_symbols
from passsearch.nvidia.plan.model import Plan, Step, Unit


def add_guards(unit: Unit, variants: list[GuardedVariant], folder: Path, environment: dict[str, str]) -> None:
    """The object is changed only at the end, when all has gone well."""
    folder.mkdir()
    source, guard, redirected, joined = (str(folder / name) for name in ("guard.cpp", "guard.o", "unit.o", "all.o"))
    Path(source).write_text(guard_source(variants))
    flags = ("-std=c++11", "-O2", "-fPIC", "-fno-exceptions", "-fno-threadsafe-statics", "-w")
    command = (*unit.compile_guard.argv, *flags, "-c", "-x", "c++", "-", "-o", guard)
    redirects = redirects_for(variants)
    renames = [f"--redefine-sym={old}={new}" for old, new in redirects.items()]
    locals_ = [f"--localize-symbol={new}" for new in redirects.values()]
    for step in (
        # Sanitizers put the source's name in the object, which must not differ from run to run.
        Step(command, f"{shlex.join(command)} < {shlex.quote(source)}"),
        Step(("objcopy", *renames, str(unit.object), redirected)),
        Step(("ld", "-r", redirected, guard, "-o", joined)),
        Step(("objcopy", *locals_, joined)),
    ):
        step.run(environment)
    # The link step is out of our sight, so a runtime that the guard code does not know must fail here.
    if unknown := set(redirects.values()) & global_symbols(Path(joined).read_bytes())[1]:
        raise DeclinedError(f"this CUDA runtime launches in a way that is not known ({min(unknown)})")
    shutil.copyfile(joined, unit.object)


def guard_foreign_launches(plan: Plan, units: list[Unit], scratch: Path) -> None:
    """An object with no entry may launch another unit's tuned kernel. It gets a guard that has no variants."""
    try:
        for index, unit in enumerate(units):
            add_guards(unit, [], scratch / f"foreign{index}", plan.step_environment)
    except (PassSearchError, OSError) as error:
        warn(f"launches from {unit.source.name} will run the originals: {error}")
        return
    try:
        for step in plan.finish:
            step.run(plan.step_environment)
    except PassSearchError as error:
        warn(f"no variant could be added ({error}). The plain code is used.")
        if subprocess.run(plan.command, env=plan.command_environment, capture_output=True).returncode:
            raise PassSearchError(f"the plain compiler failed on its second run, after: {error}") from error

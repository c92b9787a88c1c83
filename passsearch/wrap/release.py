"""Applies a manifest to a build that the plain compiler has just finished."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from passsearch.errors import PassSearchError, warn
from passsearch.formats.bundle import Bundle
from passsearch.formats.inventory import bare_name
from passsearch.formats.manifest import Entry, Manifest
from passsearch.nvidia.identity import identify
from passsearch.nvidia.names import is_template, stable_name
from passsearch.nvidia.plan.model import DeviceCode, Plan, Unit
from passsearch.nvidia.ptx import PtxModule, entry_names
from passsearch.workspace import SETTINGS_NAME, source_root, unit_name
from passsearch.wrap.dependencies import add_dependencies
from passsearch.wrap.device_code import arithmetic_of, configuration_of, read_ptx
from passsearch.wrap.matching import Matches, match

if TYPE_CHECKING:
    from passsearch.wrap.relink import TunedDevice


def release_build(plan: Plan, wait_for_compiler: Callable[[], int], path: Path, scratch: Path) -> None:
    """Raises only for a manifest that cannot be read, and in strict mode."""
    manifest = Manifest.load(path)
    if wait_for_compiler():
        return
    problems: list[str] = []
    try:
        work = [(unit, found) for unit in plan.units if (found := _match_unit(plan, unit, manifest, path, problems))]
        if work:
            _apply(plan, work, path, (path.parent / manifest.root).resolve(), scratch, problems)
    except Exception as error:
        problems.append(f"no variant could be added ({error if isinstance(error, PassSearchError) else repr(error)})")
        # The outputs may be half rewritten. The diagnostics were printed the first time.
        again = subprocess.run(plan.command, env=plan.command_environment, capture_output=True)
        if again.returncode:
            raise PassSearchError(f"the plain compiler failed on its second run, after: {problems[-1]}") from error
    add_dependencies(plan.dependency_files, path)
    _report([unit.source for unit in plan.units], problems)


def report_declined(sources: Sequence[Path], reason: str, path: Path) -> None:
    manifest = Manifest.load(path)
    units = {entry.kernel.unit for entry in manifest.entries}
    tuned = [source for source in sources if _unit_in(manifest, path, source) in units]
    _report(tuned, [f"its entries cannot be applied: {reason}"] if tuned else [])


def _unit_in(manifest: Manifest, path: Path, source: Path) -> str:
    """A manifest that was copied out of its project still applies, by the source's own root."""
    root = (path.parent / manifest.root).resolve()
    name = unit_name(source, root)
    is_known = any(entry.kernel.unit == name for entry in manifest.entries)
    is_beside_sources = any((root / entry.kernel.unit).exists() for entry in manifest.entries)
    return name if is_known or is_beside_sources else unit_name(source, source_root(source))


def _report(sources: Sequence[Path], problems: list[str]) -> None:
    if not problems:
        return
    message = f"{', '.join(source.name for source in sources)}: {'; '.join(dict.fromkeys(problems))}."
    remedy = "After a capturing build, run `passsearch reconfirm`, `tune` or `prune`"
    if os.environ.get("PASSSEARCH_STRICT") == "1":
        raise PassSearchError(f"{message} {remedy}; or unset PASSSEARCH_STRICT.")
    warn(f"{message} The plain code is used. {remedy}.")


def _match_unit(
    plan: Plan, unit: Unit, manifest: Manifest, path: Path, problems: list[str]
) -> list[tuple[DeviceCode, Matches]]:
    name = _unit_in(manifest, path, unit.source)
    tuned_archs = {entry.kernel.arch for entry in manifest.entries if entry.kernel.unit == name}
    devices = [device for device in unit.devices if not device.declined]
    if tuned_archs and tuned_archs.isdisjoint(device.arch for device in devices):
        built = ", ".join(device.arch for device in devices)
        cause = f"this build is for {built}" if devices else unit.devices[0].declined
        problems.append(f"its entries for {', '.join(sorted(tuned_archs))} are stale: {cause}")
    found = []
    for device in devices:
        names = {
            entry.kernel.name
            for entry in manifest.entries
            if entry.kernel.arch == device.arch and _may_apply(entry, name)
        }
        text = read_ptx(device) if names else ""
        symbols = [symbol for symbol in entry_names(text) if stable_name(symbol) in names]
        ptx = PtxModule(text) if symbols else None
        kernels = [identify(ptx, ptx.symbols[symbol], arithmetic_of(device)) for symbol in symbols if ptx]
        matches = match(manifest, name, device.arch, configuration_of(plan.compiler, unit, device), kernels)
        problems += [
            f"the entry for {bare_name(entry.kernel.name)} is stale: {cause}" for entry, cause in matches.stale
        ]
        if matches.entries:
            found.append((device, matches))
    return found


def _may_apply(entry: Entry, unit: str) -> bool:
    return entry.kernel.unit == unit or is_template(entry.kernel.name)


def _apply(
    plan: Plan,
    work: list[tuple[Unit, list[tuple[DeviceCode, Matches]]]],
    path: Path,
    root: Path,
    scratch: Path,
    problems: list[str],
) -> None:
    # Most files have no entry, and do not pay for these imports.
    from passsearch.compile.sandbox import Sandbox
    from passsearch.wrap.relink import compile_device, relink

    tuned: list[tuple[Unit, list[TunedDevice]]] = []
    with contextlib.closing(Sandbox()) as sandbox:
        for unit, found in work:
            # A manifest may have been copied out of its project.
            declared_in = root if (root / SETTINGS_NAME).exists() else source_root(unit.source)
            devices = [
                compile_device(plan, unit, device, matches, Bundle(path), declared_in, sandbox, problems)
                for device, matches in found
            ]
            if devices := [device for device in devices if device.variants]:
                tuned.append((unit, devices))
    if tuned:
        relink(plan, tuned, scratch)

"""Runs one CUDA compile. The real compiler always builds plainly first; we only watch, then add."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from passsearch.errors import DeclinedError, NoObjectError, PassSearchError, RejectedError, print_error, warn
from passsearch.nvidia.plan import clang, nvcc
from passsearch.nvidia.plan.arguments import cuda_sources
from passsearch.nvidia.plan.model import Plan
from passsearch.wrap.dependencies import add_dependencies
from passsearch.wrap.outline import Outline

_PLANS = {"nvcc": nvcc.read_plan, "clang": clang.read_plan}


def build(
    kind: str, compiler: str, arguments: Sequence[str], words: Sequence[str], outline: Outline | None
) -> int | None:
    """Returns the exit status, or None where the call should go to the compiler untouched."""
    manifest = os.environ.get("PASSSEARCH_MANIFEST")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        scratch = tempfile.TemporaryDirectory(prefix="passsearch-", ignore_cleanup_errors=True)
    except OSError:
        return None
    try:
        with scratch:
            try:
                plan = _PLANS[kind](compiler, arguments, words, Path(scratch.name))
                for unit in (unit for unit in plan.units if unit.source.name.endswith(".mlir.cu")):
                    from passsearch.nvidia.plan.mlir import adopt

                    adopt(unit)
            except DeclinedError as error:
                return _decline(words, error, manifest)
            except Exception as error:
                return _decline(words, DeclinedError(f"its plan is not understood ({error!r})"), manifest)
            if manifest:
                return _release(plan, Path(manifest).absolute(), outline, Path(scratch.name))
            return _capture(plan)
    except KeyboardInterrupt:
        return 130


def guard_compiled(kind: str, compiler: str, arguments: Sequence[str], words: Sequence[str], outline: Outline) -> None:
    """For an object that the plain compiler has made. Without a plan, it stays as it is."""
    with contextlib.suppress(Exception), tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
        _guard_foreign_launches(_PLANS[kind](compiler, arguments, words, Path(scratch)), outline, Path(scratch))


def _guard_foreign_launches(plan: Plan, outline: Outline, scratch: Path) -> None:
    if units := [unit for unit in plan.units if outline.is_launched_by(str(unit.object))]:
        from passsearch.wrap.guarding import guard_foreign_launches

        guard_foreign_launches(plan, units, scratch)


class PlainBuild:
    """The real compiler, running with the user's terminal."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Open descriptors carry make's job server.
        self._process = subprocess.Popen(plan.command, env=plan.command_environment, close_fds=False)

    def __enter__(self) -> "PlainBuild":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.poll() is None:
            self._process.terminate()
            self._process.wait()
        for file in self._plan.temporaries:
            file.unlink(missing_ok=True)

    def wait(self) -> int:
        status = self._process.wait()
        for kept, expected in self._plan.moves:
            if kept.exists():
                kept.replace(expected)
        return status if status >= 0 else 128 - status


def _capture(plan: Plan) -> int:
    with PlainBuild(plan) as plain:
        try:
            # Imported only now, while the compiler is at work.
            from passsearch.wrap.capture import capture_build

            capture_build(plan, plain.wait)
        except Exception as error:
            warn(f"nothing was captured: {error if isinstance(error, PassSearchError) else repr(error)}")
        return plain.wait()


def _release(plan: Plan, manifest: Path, outline: Outline | None, scratch: Path) -> int:
    with PlainBuild(plan) as plain:
        try:
            is_named = not outline or outline.names_any([unit.source for unit in plan.units])
            if not is_named and (status := plain.wait()):
                return status
            if is_named or (outline and _may_hold(plan, outline.templates)):
                from passsearch.wrap.release import release_build

                release_build(plan, plain.wait, manifest, scratch)
            else:
                add_dependencies(plan.dependency_files, manifest)
            if outline and not plain.wait():
                _guard_foreign_launches(plan, outline, scratch)
            return plain.wait()
        except (PassSearchError, KeyboardInterrupt) as error:
            plain.wait()
            # A plain object with a fresh time stamp would make the next build look finished.
            for output in plan.outputs:
                if output.is_file():
                    output.unlink()
            if isinstance(error, KeyboardInterrupt):
                raise
            print_error(error)
            return 1


def _may_hold(plan: Plan, kernels: frozenset[str]) -> bool:
    from passsearch.nvidia.names import stable_name
    from passsearch.nvidia.ptx import entry_names

    devices = (device for unit in plan.units for device in unit.devices if not device.declined)
    try:
        symbols = (name for device in devices for name in entry_names(device.ptx.read_text(errors="surrogateescape")))
        return any(stable_name(symbol) in kernels for symbol in symbols)
    except (OSError, ValueError):
        return True


def _decline(words: Sequence[str], reason: DeclinedError, manifest: str | None) -> int | None:
    if isinstance(reason, RejectedError) or (manifest and isinstance(reason, NoObjectError)):
        return None
    sources = [Path(source) for source in cuda_sources(words) if os.path.isfile(source)]
    try:
        if manifest:
            from passsearch.wrap.release import report_declined

            report_declined(sources, str(reason), Path(manifest).absolute())
        else:
            from passsearch.wrap.capture import capture_declined

            capture_declined(sources, words, reason)
    except PassSearchError as error:
        if manifest:
            print_error(error)
            return 1
        warn(error)
    except OSError as error:
        warn(f"nothing was captured: {error}")
    return None

"""Reads what the plain build left for one unit and architecture."""

import contextlib
from collections.abc import Mapping

from passsearch.errors import CompileError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Arithmetic
from passsearch.nvidia.plan.model import DeviceCode, Unit


def emit_bitcode(device: DeviceCode, environment: Mapping[str, str]) -> None:
    """Where the compiler gives no IR, its kernels take the vendor route."""
    with contextlib.suppress(CompileError):
        if not (device.lowerings or device.bitcode.exists()):
            device.emit_bitcode.run(environment)


def read_bitcode(device: DeviceCode) -> bytes | None:
    return (device.bitcode.read_bytes() or None) if device.bitcode.exists() else None


def read_ptx(device: DeviceCode) -> str:
    return device.ptx.read_text(errors="surrogateescape")


def arithmetic_of(device: DeviceCode) -> Arithmetic:
    return Arithmetic(**device.arithmetic)


def configuration_of(compiler: str, unit: Unit, device: DeviceCode) -> str:
    """Tells one way of building a unit from another, such as in single and in double precision."""
    return digest(repr((compiler, unit.macros, sorted(device.arithmetic.items()))), 8)

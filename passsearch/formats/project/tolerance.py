"""The error that a kernel's floating-point results may have."""

import sys
from dataclasses import dataclass

from passsearch.errors import UsageError

# The error of a result that differs, but by no more than the absolute tolerance.
LEAST_ERROR = sys.float_info.min


@dataclass(frozen=True)
class Tolerance:
    """A result passes if it is within either. False if results must be bit-exact."""

    rtol: float = 0.0
    atol: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.rtol or self.atol)

    def __str__(self) -> str:
        return " or ".join(f"{name} {value:g}" for name, value in vars(self).items() if value)

    @property
    def limit(self) -> float:
        """The greatest relative error that passes, once differences within `atol` count as the least."""
        return max(self.rtol, LEAST_ERROR) if self.atol else self.rtol


def check_rtol(rtol: float) -> float:
    if not 0 <= rtol < 1:
        raise UsageError(f"--rtol {rtol} is not from 0 up to 1. Write it as in 1e-6.")
    return rtol

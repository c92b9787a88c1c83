"""What the search asks of anything that can run a recorded launch."""

from dataclasses import dataclass
from typing import Literal, Protocol

from passsearch.formats.document import Dim3
from passsearch.formats.guard import FixedLaunch
from passsearch.formats.recording import Recording
from passsearch.formats.trials import Status
from passsearch.ir.summary import KernelSummary

Inputs = Literal["recorded", "scrambled", "nudged", "tiny", "non-finite"]
# The second is for kernels that do not survive the first.
PERTURBATIONS: tuple[Inputs, ...] = ("scrambled", "nudged")
# Apart, since one NaN spreads through a sum and hides all else.
EXTREMES: tuple[Inputs, ...] = ("tiny", "non-finite")


@dataclass(frozen=True)
class Case:
    """A recording, with its own inputs or with perturbed ones."""

    name: str
    recording: Recording
    summary: KernelSummary
    inputs: Inputs = "recorded"
    # Whether the application mostly runs this kernel again and again, so that it meets its own cache state.
    follows_itself: bool = False

    @property
    def key(self) -> tuple[str, Inputs]:
        return self.name, self.inputs


@dataclass(frozen=True)
class Candidate:
    cubin: bytes
    symbol: str
    reshape: Dim3 | None = None
    coarsen: Dim3 | None = None
    keeps_occupancy: bool = False
    launch: FixedLaunch | None = None


@dataclass(frozen=True)
class Baseline:
    """How the user's own kernel behaves on a case. `noise` is its relative error against itself."""

    status: Literal["ok", "unstable", "unfaithful", "writes-nothing", "no-floats", "fault", "hang"]
    microseconds: float = 0.0
    noise: float = 0.0
    detail: str = ""


@dataclass(frozen=True)
class Outcome:
    """`error` is the relative error against the baseline; 0 is bit-exact."""

    status: Status
    microseconds: float = 0.0
    error: float = 0.0
    detail: str = ""


@dataclass(frozen=True)
class Race:
    """Times of the baseline and of a candidate, run in turns. Empty if the candidate failed."""

    baseline: tuple[float, ...] = ()
    candidate: tuple[float, ...] = ()


class Executor(Protocol):
    def device(self) -> tuple[str, int]:
        """The device's name and compute capability."""

    def baseline(self, case: Case) -> Baseline: ...

    def evaluate(self, case: Case, candidate: Candidate, rtol: float, time_below: float) -> Outcome:
        """Checks a candidate, and times it carefully if its first run takes under `time_below` microseconds."""

    def race(self, case: Case, candidate: Candidate) -> Race: ...

    def close(self) -> None: ...

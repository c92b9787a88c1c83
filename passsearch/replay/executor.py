"""What the search asks of anything that can run a recorded launch."""

from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.document import Dim3
from passsearch.formats.guard import Guard
from passsearch.formats.recording import Recording
from passsearch.formats.results.trials import Status
from passsearch.replay.integers import IntegerRun

_Code = TypeVar("_Code", contravariant=True)
Inputs = Literal["recorded", "scrambled", "nudged", "tiny", "non-finite"]
# The second is for kernels that do not survive the first.
PERTURBATIONS: tuple[Inputs, ...] = ("scrambled", "nudged")
# Apart, since one NaN spreads through a sum and hides all else.
EXTREMES: tuple[Inputs, ...] = ("tiny", "non-finite")
# One run of a launch this long is a careful timing.
LONG_MICROSECONDS = 60_000


def differs_on(inputs: Inputs) -> str:
    return f"its output differs on {inputs} inputs"


@dataclass(frozen=True)
class Case:
    """A recording, with its own inputs or with perturbed ones."""

    name: str
    recording: Recording
    summary: KernelSummary
    inputs: Inputs = "recorded"
    # Perturbed beside the floats.
    integers: tuple[IntegerRun, ...] = ()
    # Words for what else differs from the recording of this name: those integers, or the launch.
    variation: str = ""
    # Whether the application mostly runs this kernel again and again, so that it meets its own cache state.
    follows_itself: bool = False
    atol: float = 0.0

    @property
    def key(self) -> tuple[str, Inputs]:
        return self.name + self.variation, self.inputs


@dataclass(frozen=True)
class Candidate:
    cubin: bytes
    symbol: str
    # Its launch maps, and whether it must keep the original's occupancy. The caller checks its conditions.
    guard: Guard = field(default_factory=Guard)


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


class Runner(Protocol[_Code]):
    """What the checker needs."""

    def baseline(self, case: Case) -> Baseline: ...

    def evaluate(self, case: Case, candidate: _Code, rtol: float, time_below: float) -> Outcome:
        """Checks a candidate, and times it carefully if its first run takes under `time_below` microseconds."""


class Executor(Runner[Candidate], Protocol):
    def device(self) -> tuple[str, int]:
        """The device's name and compute capability."""

    def time_slice(self, case: Case, candidate: Candidate, grid: Dim3) -> float:
        """Runs only these of the candidate's blocks, and checks nothing. 0 if it fails."""

    def race(self, case: Case, candidate: Candidate) -> Race: ...

    def close(self) -> None: ...

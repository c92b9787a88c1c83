"""What `evolve` stores: the nodes of a kernel's tree, and its result."""

from typing import Annotated, Literal

from pydantic import Field

from passsearch.formats.capture import Identity
from passsearch.formats.document import Count, Digest, Document, Model
from passsearch.formats.manifest import Evidence, Positive, Variant

ORIGINAL = "original"

# A proof rewrites the original afresh, with only its parent's summary to go by.
Role = Literal["original", "rewrite", "summary", "proof"]
Fate = Literal[
    "waiting", "replied", "ok", "cut-off", "refused", "compile-error", "repeat", "wrong", "fault", "hang", "unsafe"
]


class Features(Model):
    registers: Count
    shared_bytes: Count
    spill_bytes: Count
    instructions: Count


class Measurement(Model):
    """A rewrite as the project's compiler builds it, in turns with the original."""

    gpu: str
    baseline_us: Positive
    microseconds: Positive
    speedup: Positive
    interval: tuple[Positive, Positive]
    # On the recording where it does worst.
    worst: Positive
    recordings: Count
    perturbed_inputs: Count
    other_launches: Count
    error: Annotated[float, Field(ge=0)] = 0.0


class OtherKernel(Model):
    """One that the rewrite changes too. Without a recording for this GPU, it was only compiled."""

    kernel: Identity
    measurement: Measurement | None = None


class Edit(Model):
    """`text` takes the place of a span of characters."""

    # Relative to the project root.
    file: str
    file_digest: Digest
    span: tuple[Count, Count]
    text: str


class Node(Document):
    KIND = "node"
    REMEDY = "Delete the tree's folder to start again."

    name: str
    role: Role
    fate: Fate
    detail: str = ""
    parent: str = ""
    generation: Count = 0
    island: Count = 0
    prompt: str = ""
    skills: tuple[str, ...] = ()
    reply: str = ""
    # The model's name, or the file that held the reply.
    author: str = ""
    tokens: Count = 0
    source: str = ""
    code: str = ""
    features: Features | None = None
    traits: tuple[str, ...] = ()
    measurement: Measurement | None = None
    others: tuple[OtherKernel, ...] = ()
    # To compile, check and time it.
    seconds: float = 0.0
    # Set once it has passed as a whole unit, and has been tuned.
    sanitizer: str = ""
    variant: Variant | None = None
    # Why the inner search cannot use some steps on it.
    declined: tuple[str, ...] = ()
    # Units that may include the patched files, and whose command is not known.
    unbuilt: tuple[str, ...] = ()
    has_taught: bool = False

    @property
    def plain_speedup(self) -> float:
        """0 on any failure."""
        if self.role == "original":
            return 1.0
        return self.measurement.speedup if self.measurement and self.fate == "ok" else 0.0

    @property
    def fitness(self) -> float:
        tuned = self.variant.evidence.speedup if self.variant and self.fate == "ok" else None
        return max(self.plain_speedup, tuned or 0.0)


class Result(Document):
    """The best rewrite. Every speed-up but `gain` is over the original as the project's compiler builds it."""

    KIND = "result of evolve"
    REMEDY = "Run `passsearch evolve` again with an endpoint or replies."

    kernel: Identity
    rewritten: Identity
    node: str
    author: str
    # Relative to the project root.
    file: str
    file_digest: Digest
    source: str
    # Early results have none.
    edits: tuple[Edit, ...] = ()
    others: tuple[OtherKernel, ...] = ()
    unbuilt: tuple[str, ...] = ()
    plain: Measurement
    sanitizer: str
    variant: Variant | None = None
    original_tuned: Evidence | None = None
    # Over the best that tuning gives the original.
    gain: Positive
    rtol: float = 0.0

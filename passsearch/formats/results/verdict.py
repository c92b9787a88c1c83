"""How a kernel's last search ended."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from passsearch.formats.capture import Identity
from passsearch.formats.document import Count, Document, Model
from passsearch.workspace import Workspace


class ToleranceOffer(Model):
    """A faster recipe that is not bit-exact. Its speed-up is from one trial, and is not confirmed."""

    rtol: float
    speedup: float


class Distance(Model):
    """An estimate: the kernel's time, with its fastest variant, over the least that the GPU's limit allows."""

    limit: Literal["memory", "arithmetic"]
    times: float


class Verdict(Document):
    KIND = "search result"
    REMEDY = "Run `passsearch tune` again."

    kernel: Identity
    label: str = ""
    trials: Count = 0
    note: str = ""
    offer: ToleranceOffer | None = None
    distance: Distance | None = None
    # By a variant's recipe key, then by part: its speed over its speed without that part, from one trial each.
    contributions: dict[str, dict[str, float]] = Field(default_factory=dict)

    def path_in(self, workspace: Workspace) -> Path:
        return workspace.trials / f"{self.kernel.key}.json"

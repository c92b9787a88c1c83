"""Which steps a host can do, given what `doctor` found on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.workflow.host.doctor import Finding

# Each need is the subject of a finding, or several of which one is enough.
_COMPILER = ("nvcc", "clang")
_NEEDS: dict[str, tuple[str | tuple[str, ...], ...]] = {
    "capture": (_COMPILER, "ptxas"),
    "record": ("GPU", "CUPTI", "recorder"),
    "tune alone": ("GPU", "LLVM", "ptxas"),
    "predict from recordings": ("LLVM", "ptxas"),
    "drive a cluster's search": ("LLVM", "ptxas"),
    "compile for a cluster's search": ("LLVM", "ptxas"),
    "time for a cluster's search": ("GPU",),
    "release": (_COMPILER, "ptxas", "LLVM", "objcopy and ld"),
    "release from a bundle": (_COMPILER, "ptxas", "objcopy and ld"),
    "verify": ("GPU", "CUPTI", "recorder"),
    "report": (),
    "report with registers and PTX": ("LLVM", "ptxas"),
}


@dataclass(frozen=True)
class Step:
    name: str
    missing: list[str]


def possible_steps(findings: Sequence[Finding]) -> list[Step]:
    is_fine = {finding.subject: finding.is_fine for finding in findings}
    steps = []
    for name, needs in _NEEDS.items():
        choices = [(need,) if isinstance(need, str) else need for need in needs]
        steps.append(Step(name, [" or ".join(choice) for choice in choices if not any(is_fine[s] for s in choice)]))
    return steps

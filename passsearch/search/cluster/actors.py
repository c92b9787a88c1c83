"""A builder and a judge as they run on a node. Each fetches what it lacks, so a restarted one needs no help."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from passsearch.errors import PassSearchError
from passsearch.formats.capture import Capture
from passsearch.formats.inventory import Kernel
from passsearch.formats.manifest import Evidence
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch, memory_store
from passsearch.formats.trials import Trial
from passsearch.ir.summary import KernelSummary
from passsearch.search.appraisal import Appraisal, Appraiser
from passsearch.search.builder import Builder, Built, Traits
from passsearch.search.cluster.shipping import Depot, Route
from passsearch.search.judge import ExecutorFactory, Judge, Opening
from passsearch.search.targets import Sample, Target
from passsearch.workspace import Workspace

BuilderFactory = Callable[[Workspace, Sequence[Kernel], Sequence[Capture], int], Builder]

# A builder yields the CPU to the judge, whose host work would otherwise keep the GPU waiting.
_BUILDER_NICENESS = 10


@dataclass(frozen=True)
class Job:
    """What all of a search's actors are told."""

    targets: Sequence[Target]
    captures: Sequence[Capture]
    rtol: float
    executor: ExecutorFactory
    builder: BuilderFactory


class NodeBuilder:
    def __init__(self, route: Route, threads: int) -> None:
        os.nice(_BUILDER_NICENESS)
        job: Job = route.job()
        self._depot, self._captures = Depot(route), job.captures
        self._lacking = {target.kernel.identity.key: target.kernel for target in job.targets}
        self._builder = job.builder(self._depot.workspace, list(self._lacking.values()), job.captures, threads)
        self._appraiser = Appraiser(self._read_chunk)

    def traits(self, key: str, launch: Launch) -> Traits:
        self._fetch(key)
        return self._builder.traits(key, launch)

    def build(self, key: str, recipe: Recipe, seconds: float, in_whole_unit: bool) -> Built | Trial:
        self._fetch(key)
        built = self._builder.build(key, recipe, seconds, in_whole_unit)
        return built if isinstance(built, Trial) else replace(built, ptx="")

    def appraise(self, key: str, recipe: Recipe, seconds: float, sample: Sample) -> Appraisal | Trial:
        self._fetch(key)
        built = self._builder.build(key, recipe, seconds)
        return built if isinstance(built, Trial) else self._appraiser.appraise(built, sample)

    def _read_chunk(self, name: str) -> bytes:
        self._depot.provide(self._depot.workspace.memory, [name])
        return memory_store(self._depot.workspace).get(name)

    def _fetch(self, key: str) -> None:
        if kernel := self._lacking.get(key):
            own = kernel.capture
            linked = [other.cubin for other in self._captures if own.relocatable and other.relocatable]
            linked += own.parameters.blobs if own.parameters else []
            self._depot.provide(
                self._depot.workspace.code, filter(None, (own.ptx, own.bitcode, own.libdevice, own.lowerings, *linked))
            )
            self._lacking.pop(key, None)


class NodeJudge:
    """Owns one GPU, and takes one call at a time. Every speed-up is over a baseline that it has timed itself."""

    def __init__(self, route: Route) -> None:
        job: Job = route.job()
        self._depot = Depot(route)
        self._targets = {target.key: target for target in job.targets}
        self._judge = Judge(self._depot.workspace, job.targets, job.rtol, job.executor)
        self._openings: dict[str, Opening] = {}

    def device(self) -> tuple[str, int]:
        return self._judge.device()

    def open(self, key: str, summary: KernelSummary) -> Opening:
        if key not in self._openings:
            recordings, workspace = [sample.recording for sample in self._targets[key].samples], self._depot.workspace
            buffers = (buffer for recording in recordings for buffer in recording.buffers)
            self._depot.provide(workspace.code, (recording.cubin for recording in recordings))
            self._depot.provide(workspace.memory, (name for b in buffers for name in (*b.before, *b.after.values())))
            self._openings[key] = self._judge.open(key, summary)
        return self._openings[key]

    def trial(self, key: str, summary: KernelSummary, built: Built, is_thorough: bool, rtol: float | None) -> Trial:
        self._take_over(key, summary)
        return self._judge.trial(key, built, is_thorough, rtol)

    def confirm(self, key: str, summary: KernelSummary, built: Built) -> Evidence | str:
        self._take_over(key, summary)
        return self._judge.confirm(key, built)

    def _take_over(self, key: str, summary: KernelSummary) -> None:
        if obstacle := self.open(key, summary).obstacle:
            name = self._targets[key].kernel.code.name
            raise PassSearchError(f"after a worker was lost, {name} cannot go on: {obstacle}. Run `tune` again.")

"""A builder and a measurer as they run on a node. Each fetches what it lacks, so a restarted one needs no help."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.appraisal import Appraisal, Appraiser
from passsearch.evaluate.builder import Builder, Built, Traits
from passsearch.evaluate.measurer import ExecutorFactory, Measurer, Opening
from passsearch.evaluate.targets import Sample, Target
from passsearch.formats.capture import Capture
from passsearch.formats.inventory import Kernel
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch, memory_store
from passsearch.formats.results.trials import Trial
from passsearch.search.ray.shipping import Depot, Route
from passsearch.workspace import Workspace

BuilderFactory = Callable[[Workspace, Sequence[Kernel], Sequence[Capture], int], Builder]

# A builder yields the CPU to the measurer, whose host work would otherwise keep the GPU waiting.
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


class NodeMeasurer(Measurer):
    def __init__(self, route: Route) -> None:
        job: Job = route.job()
        self._depot = Depot(route)
        super().__init__(self._depot.workspace, job.targets, job.rtol, job.executor)

    def open(self, key: str, summary: KernelSummary) -> Opening:
        recordings, workspace = [sample.recording for sample in self.targets[key].samples], self._depot.workspace
        self._depot.provide(workspace.code, (recording.cubin for recording in recordings))
        self._depot.provide(workspace.memory, (name for recording in recordings for name in recording.chunks))
        return super().open(key, summary)

"""Tunes the original and its rewrites as `tune` would, but in this process and against the original's baseline."""

import os
import threading
import time
from collections.abc import Iterable
from concurrent import futures
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from passsearch.compile.sandbox import DEFAULT_SECONDS
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Evidence, Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.skill import Skill
from passsearch.formats.trials import Trial
from passsearch.ir.summary import KernelSummary
from passsearch.replay.executor import Executor
from passsearch.search.advisor import Advisor
from passsearch.search.appraisal import Appraisal
from passsearch.search.builder import Builder, Built
from passsearch.search.campaign import Campaign, open_campaign
from passsearch.search.cluster.workers import Subject, Workers
from passsearch.search.finale import finish
from passsearch.search.judge import Judge
from passsearch.search.mentor import brief_for, characterise
from passsearch.search.proposer import Proposer
from passsearch.search.targets import Sample, Target
from passsearch.workspace import Workspace

_MAX_THREADS = 16


class GrowingBuilder(Builder):
    def __init__(self, inventory: Inventory, kernel: Kernel) -> None:
        self.threads = min(_MAX_THREADS, len(os.sched_getaffinity(0)))
        super().__init__(inventory.workspace, [kernel], inventory.captures, self.threads)

    def add(self, kernel: Kernel) -> None:
        self._kernels[kernel.identity.key] = kernel


@dataclass(frozen=True)
class _Annex(Workspace):
    """Rewrites' trials are over another baseline than their own, so they stay out of the workspace's store."""

    folder: Path

    @property
    def trials(self) -> Path:
        return self.folder


class _LocalWorkers(Workers):
    """Needs no Ray, which takes longer to start than a rewrite takes to tune. Every target has the original's judge."""

    def __init__(self, builder: GrowingBuilder, judge: Judge, original: Target, summary: KernelSummary) -> None:
        self._builder, self._own_judge, self._key = builder, judge, original.key
        self._threads = futures.ThreadPoolExecutor(2 * builder.threads)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._gpu, self.opening = judge.device()[0], judge.open(original.key, summary)

    def gpu_name(self, target: Target) -> str:
        return self._gpu

    def appraise(self, subject: Subject, recipe: Recipe, sample: Sample) -> futures.Future[Appraisal | Trial]:
        """This search is short, so it times every candidate and ranks none."""
        return self._threads.submit(lambda: Trial(recipe=recipe, status="declined"))

    def _ask_builder(self, method: str, *arguments: Any) -> Any:
        return getattr(self._builder, method)(*arguments)

    def _ask_judge(self, target: Target, method: str, *arguments: Any) -> Any:
        with self._lock:
            if self._closed.is_set():
                raise PassSearchError("the search has ended")
            return self.opening if method == "open" else getattr(self._own_judge, method)(self._key, *arguments[1:])


class InnerSearch:
    def __init__(
        self, workspace: Workspace, folder: Path, target: Target, builder: GrowingBuilder, gpu: Executor, rtol: float
    ) -> None:
        self._workspace, self._annex = workspace, _Annex(workspace.root, workspace.path, folder)
        self._target, self._builder, self._rtol = target, builder, rtol
        self._summary = builder.traits(target.kernel.identity.key).summary
        judge = Judge(workspace, [target], rtol, lambda *_: gpu)
        self._workers = _LocalWorkers(builder, judge, target, self._summary)
        if obstacle := self._workers.opening.obstacle:
            raise PassSearchError(f"{target.kernel.code.name} cannot be evolved: {obstacle}.")

    def close(self) -> None:
        self._workers.close()

    def tune(self, kernel: Kernel, seconds: float, manifest: Manifest, skills: Iterable[Skill]) -> Variant | None:
        """The fastest confirmed variant. The original's search goes on from what `tune` has found."""
        self._builder.add(kernel)
        target = replace(self._target, kernel=kernel)
        workspace = self._workspace if target == self._target else self._annex
        try:
            campaign = open_campaign(workspace, self._workers, target, manifest, self._rtol)
        except DeclinedError:
            return None
        self._search(campaign, seconds, skills)
        return next(iter(finish(campaign, self._workers, self._rtol).variants), None)

    def confirm(self, kernel: Kernel, recipe: Recipe) -> Variant | None:
        self._builder.add(kernel)
        target = replace(self._target, kernel=kernel)
        built = self._workers.build(target, recipe, DEFAULT_SECONDS, in_whole_unit=True)
        if not isinstance(built, Built):
            return None
        evidence = self._workers.confirm(Subject(target, self._summary, DEFAULT_SECONDS), built)
        return built.variant(evidence) if isinstance(evidence, Evidence) else None

    def _search(self, campaign: Campaign, seconds: float, skills: Iterable[Skill]) -> None:
        known, end = list(campaign.store), time.monotonic() + seconds
        traits, _ = characterise(self._workspace, campaign.target, campaign.traits.summary)
        advisor = Advisor(brief_for(skills, traits), campaign.space, len(known))
        proposer = Proposer(campaign.space, campaign.inherited, len(known), advisor)
        for trial in known:
            proposer.tell(trial)
        in_flight: set[futures.Future[Trial]] = set()
        while True:
            while len(in_flight) <= self._builder.threads and time.monotonic() < end and (recipe := proposer.ask()):
                in_flight.add(self._workers.trial(campaign.subject, recipe))
            if not in_flight:
                return
            finished, in_flight = futures.wait(in_flight, return_when=futures.FIRST_COMPLETED)
            for trial in (future.result() for future in finished):
                campaign.store.append(trial)
                proposer.tell(trial)

"""Tunes the original and its rewrites as `tune` would, but in this process and against the original's baseline."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from passsearch.compile.variant import KernelCompiler
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import Measurer
from passsearch.evaluate.replayed import LocalWorkers, ReplayEvaluator
from passsearch.evaluate.targets import Target
from passsearch.formats.inventory import Kernel
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.skill import Skill
from passsearch.replay.executor import Executor
from passsearch.search.campaign import Campaign, open_campaign
from passsearch.search.confirmation.finalists import finish
from passsearch.search.learning import brief_for, characterise
from passsearch.search.loop import Search
from passsearch.search.strategies.advisor import Advisor
from passsearch.search.strategies.proposer import Proposer
from passsearch.workspace import Workspace


@dataclass(frozen=True)
class _Annex(Workspace):
    """Rewrites' trials are over another baseline than their own, so they stay out of the workspace's store."""

    folder: Path

    @property
    def trials(self) -> Path:
        return self.folder


class SharingBuilder(Builder):
    """Lends its compilers, so that a kernel's IR is prepared once for the search, the checks and the prompt."""

    def compiler_of(self, kernel: Kernel) -> KernelCompiler:
        self.add(kernel)
        return self._tools(kernel.identity.key)[0]


class Tuned(NamedTuple):
    # The fastest that was confirmed.
    variant: Variant | None
    # Why the search tried less than it might.
    note: str


class InnerSearch:
    def __init__(
        self, workspace: Workspace, folder: Path, target: Target, builder: Builder, gpu: Executor, rtol: float
    ) -> None:
        self._workspace, self._annex = workspace, _Annex(workspace.root, workspace.path, folder)
        self._target, self._builder, self._rtol = target, builder, rtol
        self._summary = builder.traits(target.kernel.identity.key).summary
        measurer = Measurer(workspace, [target], rtol, lambda *_: gpu)
        self._workers = LocalWorkers(builder, measurer, baseline=target)
        if obstacle := measurer.open(target.key, self._summary).obstacle:
            raise PassSearchError(f"{target.kernel.code.name} cannot be evolved: {obstacle}.")

    def close(self) -> None:
        self._workers.close()

    def tune(self, kernel: Kernel, seconds: float, manifest: Manifest, skills: Iterable[Skill]) -> Tuned:
        """The original's search goes on from what `tune` has found."""
        self._builder.add(kernel)
        target = replace(self._target, kernel=kernel)
        workspace = self._workspace if target == self._target else self._annex
        try:
            campaign = open_campaign(workspace, self._workers, target, manifest, self._rtol)
        except DeclinedError as error:
            return Tuned(None, str(error))
        self._search(campaign, seconds, skills)
        return Tuned(next(iter(finish(campaign, self._workers, self._rtol).variants), None), campaign.note)

    def confirm(self, kernel: Kernel, recipe: Recipe) -> Variant | None:
        self._builder.add(kernel)
        target = replace(self._target, kernel=kernel)
        result = ReplayEvaluator(self._workers, target, self._summary).confirm(recipe)
        return None if isinstance(result, str) else result

    def _search(self, campaign: Campaign, seconds: float, skills: Iterable[Skill]) -> None:
        known, end = list(campaign.trials), time.monotonic() + seconds
        traits, _ = characterise(self._workspace, campaign.target, campaign.traits.summary)
        advisor = Advisor(brief_for(skills, traits), campaign.space, len(known))
        proposer = Proposer(campaign.space, campaign.inherited, len(known), advisor)
        for trial in known:
            proposer.tell(trial)
        if seconds > 0:
            search = Search(proposer, campaign.evaluator(self._workers), campaign.store.append)
            search.run(self._builder.threads + 1, lambda: time.monotonic() >= end)

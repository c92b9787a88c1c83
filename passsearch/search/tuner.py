"""`passsearch tune`: from recordings to a manifest."""

import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import ExecutorFactory
from passsearch.evaluate.predicted import CpuWorkers
from passsearch.evaluate.targets import Target, find_targets, for_other_architectures
from passsearch.evaluate.tolerances import with_tolerances
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.manifest import Manifest
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import has_gpu
from passsearch.search.campaign import Campaign, open_campaign
from passsearch.search.confirmation.saving import WinnerSaver
from passsearch.search.entries import write_entries
from passsearch.search.learning import SkillLearning
from passsearch.search.prediction import predict
from passsearch.search.ray.actors import BuilderFactory, Job
from passsearch.search.ray.nodes import living_nodes, usable_nodes
from passsearch.search.ray.roster import hire
from passsearch.search.ray.scheduling import Standing
from passsearch.search.ray.session import ray_session
from passsearch.search.ray.workers import RayWorkers
from passsearch.search.termination import graceful_termination
from passsearch.skills import library
from passsearch.toolchain import cuda_tool_version, find_llvm, find_ptxas
from passsearch.workspace import Workspace

_OPENED_AT_ONCE = 16


@dataclass(frozen=True)
class TuneOptions:
    kernel: str | None = None
    seconds: float = 300.0
    rtol: float = 0.0
    address: str | None = None
    min_share: float = 0.01
    nodes: int = 1
    executor: ExecutorFactory = GpuExecutor
    builder: BuilderFactory = Builder
    uses_skills: bool = True


class Progress(Protocol):
    def begin(self, targets: Sequence[Target]) -> None: ...

    def phase(self, text: str) -> None: ...

    def update(self, key: str, standing: Standing) -> None: ...


def require_folder(manifest_path: Path) -> None:
    if not manifest_path.parent.is_dir():
        raise PassSearchError(f"the manifest's folder {manifest_path.parent} does not exist. Create it first.")


def tune(workspace: Workspace, manifest_path: Path, options: TuneOptions, progress: Progress) -> Manifest:
    inventory, manifest = Inventory(workspace), Manifest.load_or_empty(manifest_path)
    every = find_targets(inventory, options.kernel)
    # A kernel that is asked for by name is searched however little time it takes.
    recorded = [t for t in every if options.kernel or t.share >= options.min_share] or every[:1]
    recorded = with_tolerances(inventory, recorded)
    borrowed = for_other_architectures(inventory, recorded)
    targets = [*recorded, *borrowed]
    require_folder(manifest_path)
    find_llvm()
    assemblers = sorted({target.kernel.capture.ptxas for target in targets})
    for path in assemblers:
        cuda_tool_version(find_ptxas(path))
    workspace.create()
    if not options.address and options.executor is GpuExecutor and not has_gpu():
        return _predict(inventory, manifest_path, recorded, options, progress)
    progress.phase("joining Ray" if options.address else "starting Ray")
    job = Job(targets, inventory.captures, options.rtol, options.executor, options.builder)
    with ray_session(options.address) as scratch, graceful_termination() as stop, contextlib.ExitStack() as stack:
        nodes = usable_nodes(options.nodes, assemblers) if options.address else living_nodes()
        workers = RayWorkers(stack.enter_context(hire(workspace, nodes, job, scratch)))
        stack.callback(workers.close)
        saver = stack.enter_context(contextlib.closing(WinnerSaver(inventory, manifest_path, workers, options.rtol)))
        # Another architecture's kernel is worth a word only if it was recorded.
        targets = [*recorded, *filter(workers.gpu_name, borrowed)]
        progress.begin(targets)
        run = _Run(workspace, manifest, options, progress, workers, saver, stop)
        try:
            campaigns = run.open(targets)
            learning = SkillLearning(workspace, campaigns) if options.uses_skills and library.is_enabled() else None
            run.search(campaigns, scratch, learning)
            # What a stand-in for the GPU teaches goes only to a library that was named for it.
            if learning and not stop.is_set() and (options.executor is GpuExecutor or library.named_path()):
                progress.phase("learning skills")
                learning.learn(Manifest.load_or_empty(manifest_path), workers)
        except PassSearchError:
            # SIGTERM may have reached the workers too.
            if not stop.is_set():
                raise
    manifest = write_entries(manifest_path, inventory, {})
    if stop.is_set():
        raise PassSearchError(
            f"stopped by SIGTERM. {manifest_path} has the entries confirmed so far: {len(manifest.entries)}. "
            "Run `tune` again to go on."
        )
    return manifest


def _predict(
    inventory: Inventory, path: Path, targets: Sequence[Target], options: TuneOptions, progress: Progress
) -> Manifest:
    with contextlib.closing(CpuWorkers(inventory, targets)) as workers:
        model = f"the model of the {workers.gpu}" if workers.forest else "the analytical score"
        progress.begin(targets)
        progress.phase(f"this host has no GPU, so nothing is timed: speed-ups are predicted by {model}")
        total = sum(target.share for target in targets) or 1.0
        for target in targets:
            seconds = options.seconds * target.share / total
            predict(workers, inventory, target, path, seconds, options.rtol, partial(progress.update, target.key))
    return write_entries(path, inventory, {})


@dataclass(frozen=True)
class _Run:
    workspace: Workspace
    manifest: Manifest
    options: TuneOptions
    progress: Progress
    workers: RayWorkers
    saver: WinnerSaver
    stop: threading.Event

    def open(self, targets: Sequence[Target]) -> list[Campaign]:
        self.progress.phase("replaying the baselines")
        # Not a `with` block: after Ctrl-C, these threads end only once Ray has shut down.
        pool = ThreadPoolExecutor(_OPENED_AT_ONCE)
        try:
            opening = pool.map(self._open_one, targets)
            # Importing Tune takes seconds, which pass while the baselines run.
            import passsearch.search.ray.tune  # noqa: F401

            return [campaign for campaign in opening if campaign]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def search(self, campaigns: Sequence[Campaign], scratch: Path, learning: SkillLearning | None) -> None:
        from passsearch.search.ray.tune import search

        by_key = {campaign.target.key: campaign for campaign in campaigns}

        def observe(key: str, standing: Standing, has_ended: bool) -> None:
            self.progress.update(key, standing)
            self.saver.observe(by_key[key], standing)
            if has_ended:
                self.saver.conclude(by_key[key])

        failures = []
        if campaigns and not self.stop.is_set():
            ranked = [bare_name(campaign.target.kernel.code.name) for campaign in campaigns if campaign.ranking]
            named = ranked[0] if len(ranked) == 1 else f"{len(ranked)} long kernels"
            self.progress.phase(f"searching; the model ranks {named[:60]} before timing" if ranked else "searching")
            failures = search(
                campaigns, self.workers.roster, self.options.seconds, scratch, observe, self.stop, learning
            )
        self.saver.create_manifest()
        self.progress.phase("confirming the winners")
        for campaign in campaigns:
            if self.saver.has_begun(campaign) or (campaign.earlier_rounds and not self.stop.is_set()):
                self.saver.conclude(campaign)
            elif not campaign.earlier_rounds:
                # With no trials to judge by, whatever the manifest holds for it stays.
                self.saver.save(campaign.target, "the search ended before its turn; run `tune` again")
        for failure in (*failures, *self.saver.wait()):
            raise failure

    def _open_one(self, target: Target) -> Campaign | None:
        if self.stop.is_set():
            return None
        try:
            return open_campaign(self.workspace, self.workers, target, self.manifest, self.options.rtol)
        except DeclinedError as error:
            self.saver.save(target, str(error))
            return None

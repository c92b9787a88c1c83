"""`passsearch tune`: from recordings to a manifest."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import ExecutorFactory
from passsearch.evaluate.predicted import CpuWorkers
from passsearch.evaluate.targets import Target, find_targets, for_other_architectures, of_hot_kernels
from passsearch.evaluate.tolerances import with_tolerances
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.verdict import Verdict
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import has_gpu
from passsearch.search.campaign import Campaign, Turn, open_campaign
from passsearch.search.confirmation.saving import WinnerSaver
from passsearch.search.deadline import Deadline
from passsearch.search.entries import write_entries
from passsearch.search.learning import SkillLearning
from passsearch.search.prediction import Allowance, predict
from passsearch.search.ray.actors import BuilderFactory, Job
from passsearch.search.ray.nodes import living_nodes, usable_nodes
from passsearch.search.ray.opener import Handover, Opened, Opener
from passsearch.search.ray.roster import hire
from passsearch.search.ray.scheduling import Schedule, Standing
from passsearch.search.ray.session import ray_session
from passsearch.search.ray.workers import RayWorkers
from passsearch.search.strategies.advisor import Round
from passsearch.search.termination import graceful_termination
from passsearch.skills import library
from passsearch.toolchain import cuda_tool_version, find_llvm, find_ptxas
from passsearch.workspace import Workspace

# Earlier runs' trials are counted so coarsely that those which only opened a campaign make no round.
_ROUND = 20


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
    deadline = Deadline(options.seconds)
    inventory, manifest = Inventory(workspace), Manifest.load_or_empty(manifest_path)
    every = find_targets(inventory, options.kernel)
    # A kernel that is asked for by name is searched however little time it takes.
    recorded = of_hot_kernels(every, 0 if options.kernel else options.min_share) or every[:1]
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
        return _predict(inventory, manifest_path, recorded, deadline, options.rtol, progress)
    progress.phase("joining Ray" if options.address else "starting Ray")
    job = Job(targets, inventory.captures, options.rtol, options.executor, options.builder)
    with ray_session(options.address) as scratch, graceful_termination() as stop, contextlib.ExitStack() as stack:
        nodes = usable_nodes(options.nodes, assemblers) if options.address else living_nodes()
        workers = RayWorkers(stack.enter_context(hire(workspace, nodes, job, scratch)))
        stack.callback(workers.close)
        saver = WinnerSaver(inventory, manifest_path, workers, options.rtol, deadline)
        stack.callback(saver.close)
        # Another architecture's kernel is worth a word only if it was recorded.
        targets = [*recorded, *filter(workers.gpu_name, borrowed)]
        progress.begin(targets)
        learning = SkillLearning(workspace) if options.uses_skills and library.serves_searches() else None
        run = _Run(workspace, manifest, options.rtol, progress, workers, saver, stop, learning)
        try:
            campaigns, rounds = run.search(targets, deadline, Handover(scratch))
            # What a stand-in for the GPU teaches goes only to a library that was named for it.
            if learning and not stop.is_set() and (options.executor is GpuExecutor or library.named_path()):
                progress.phase("learning skills")
                learning.learn(campaigns, rounds, Manifest.load_or_empty(manifest_path), workers)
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
    inventory: Inventory, path: Path, targets: Sequence[Target], deadline: Deadline, rtol: float, progress: Progress
) -> Manifest:
    with contextlib.closing(CpuWorkers(inventory, targets)) as workers:
        model = f"the model of the {workers.gpu}" if workers.forest else "the analytical score"
        progress.begin(targets)
        progress.phase(f"this host has no GPU, so nothing is timed: speed-ups are predicted by {model}")
        shares = [target.share for target in targets]
        for place, target in enumerate(targets):
            if place and deadline.left_at_most <= 0:
                break
            seconds = deadline.seconds * target.share / (sum(shares) or 1.0)
            at_most = deadline.left_at_most * target.share / (sum(shares[place:]) or 1.0)
            predict(
                workers,
                inventory,
                target,
                path,
                Allowance(seconds, at_most),
                rtol,
                partial(progress.update, target.key),
            )
    return write_entries(path, inventory, {})


def _earlier_rounds(workspace: Workspace, target: Target) -> int:
    stores = workspace.trials.glob(f"{target.key}.*.jsonl")
    if not (latest := max(stores, key=lambda path: path.stat().st_mtime_ns, default=None)):
        return 0
    with latest.open("rb") as lines:
        return sum(1 for _ in lines) // _ROUND


@dataclass(frozen=True)
class _Run:
    workspace: Workspace
    manifest: Manifest
    rtol: float
    progress: Progress
    workers: RayWorkers
    saver: WinnerSaver
    stop: threading.Event
    learning: SkillLearning | None

    def search(
        self, targets: Sequence[Target], deadline: Deadline, handover: Handover
    ) -> tuple[list[Campaign], dict[str, list[Round]]]:
        """Returns the campaigns that were searched and confirmed, and their rounds of skills."""
        # The hottest first; but a run that was cut short goes on with the targets that it did not reach.
        ordered = sorted(targets, key=lambda t: (_earlier_rounds(self.workspace, t) / (t.share or 1.0), -t.share))
        roster, gpus = self.workers.roster, len(self.workers.roster.measurers)
        schedule = Schedule(deadline, {t.key: t.share for t in ordered}, roster.cores, gpus, self.saver.confirming)
        self.progress.phase("searching")
        with contextlib.closing(Opener(schedule, handover, gpus, self._open)) as opener:
            opener.start(ordered)
            # It imports Ray, which must come after the session's settings.
            from passsearch.search.ray.tune import search

            def observe(key: str, standing: Standing | None, has_ended: bool) -> None:
                if standing:
                    self.progress.update(key, standing)
                    self.saver.observe(opener.campaigns[key], standing)
                if has_ended:
                    opener.end(key)
                    if self.saver.has_begun(key):
                        self.saver.conclude(opener.campaigns[key])

            rounds, failures = search(schedule, handover, roster, observe, self.stop)
        self.saver.create_manifest()
        self.progress.phase("confirming the winners")
        campaigns = [opener.campaigns[target.key] for target in targets if self.saver.has_begun(target.key)]
        for campaign in campaigns:
            self.saver.conclude(campaign)
        for target in targets:
            verdict = Verdict(kernel=target.kernel.identity).path_in(self.workspace)
            # With no trials to judge by, whatever the manifest and the report hold for it stays.
            if not (self.saver.has_begun(target.key) or verdict.exists()):
                self.saver.save(target, "the search ended before its turn; run `tune` again")
        for failure in (*opener.failures, *failures, *self.saver.wait()):
            raise failure
        return campaigns, rounds

    def _open(self, target: Target, turn: Turn) -> Opened:
        try:
            campaign = open_campaign(self.workspace, self.workers, target, self.manifest, self.rtol, turn)
        except DeclinedError as error:
            self.saver.save(target, str(error))
            return None
        if campaign.ranking:
            self.progress.phase(f"searching; the model ranks {bare_name(target.kernel.code.name)[:60]} before timing")
        return campaign, self.learning.brief(campaign) if self.learning else None

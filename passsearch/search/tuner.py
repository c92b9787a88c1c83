"""`passsearch tune`: from recordings to a manifest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.manifest import Manifest
from passsearch.formats.verdict import Verdict
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import find_gpu
from passsearch.search.campaign import Campaign, open_campaign
from passsearch.search.cluster import Workers, fetch, ray_session
from passsearch.search.entries import merge_variants, write_entries
from passsearch.search.finale import Finale, finish
from passsearch.search.judge import ExecutorFactory
from passsearch.search.scheduling import Standing
from passsearch.search.targets import Target, find_targets
from passsearch.toolchain import find_llvm
from passsearch.workspace import Workspace

_TARGETS_AT_ONCE = 16


@dataclass(frozen=True)
class TuneOptions:
    kernel: str | None = None
    seconds: float = 300.0
    rtol: float = 0.0
    address: str | None = None
    min_share: float = 0.01
    executor: ExecutorFactory = GpuExecutor


class Progress(Protocol):
    def begin(self, targets: Sequence[Target]) -> None: ...

    def phase(self, text: str) -> None: ...

    def update(self, key: str, standing: Standing) -> None: ...


def tune(workspace: Workspace, manifest_path: Path, options: TuneOptions, progress: Progress) -> Manifest:
    inventory, manifest = Inventory(workspace), Manifest.load_or_empty(manifest_path)
    every = find_targets(inventory, options.kernel)
    # A kernel that is asked for by name is searched however little time it takes.
    targets = [t for t in every if options.kernel or t.share >= options.min_share] or every[:1]
    if not manifest_path.parent.is_dir():
        raise PassSearchError(f"the manifest's folder {manifest_path.parent} does not exist. Create it first.")
    if not options.address:
        if options.executor is GpuExecutor:
            find_gpu()
        find_llvm()
    workspace.create()
    progress.begin(targets)
    progress.phase("starting Ray")
    with ray_session(options.address) as scratch:
        workers = Workers.start(workspace, targets, inventory.captures, options.rtol, options.executor)
        finales = _run(workspace, workers, targets, manifest, options, progress, scratch)
    return _save(inventory, manifest_path, finales)


def _run(
    workspace: Workspace,
    workers: Workers,
    targets: Sequence[Target],
    manifest: Manifest,
    options: TuneOptions,
    progress: Progress,
    scratch: Path,
) -> list[tuple[Target, Finale | str]]:
    def opened(target: Target) -> Campaign | str:
        try:
            if re.sub(r"\D", "", target.kernel.identity.arch) != str(capability):
                raise DeclinedError(
                    f"it was recorded for {target.kernel.identity.arch}, but this GPU is sm_{capability}"
                )
            return open_campaign(workspace, workers, target, manifest, options.rtol)
        except DeclinedError as error:
            return str(error)

    def finished(campaign: Campaign | str) -> Finale | str:
        return campaign if isinstance(campaign, str) else finish(campaign, workers, options.rtol)

    # Not a `with` block: after Ctrl-C, these threads end only once Ray has shut down.
    pool = ThreadPoolExecutor(_TARGETS_AT_ONCE)
    try:
        _, capability = fetch(workers.judge.device.remote())
        progress.phase("replaying the baselines")
        opening = pool.map(opened, targets)
        # Importing Tune takes seconds, which pass while the baselines run.
        from passsearch.search.ray_tune import search

        campaigns = list(opening)
        if searchable := [campaign for campaign in campaigns if isinstance(campaign, Campaign)]:
            progress.phase("searching")
            search(searchable, workers, options.seconds, scratch, progress.update)
        progress.phase("confirming the winners")
        return list(zip(targets, pool.map(finished, campaigns), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _save(inventory: Inventory, path: Path, results: Sequence[tuple[Target, Finale | str]]) -> Manifest:
    manifest, variants = Manifest.load_or_empty(path), {}
    by_kernel: dict[Kernel, list[tuple[Target, Finale | str]]] = defaultdict(list)
    for target, result in results:
        by_kernel[target.kernel].append((target, result))
    for kernel, parts in by_kernel.items():
        finales = {target.block: result for target, result in parts if isinstance(result, Finale)}
        notes = (result if isinstance(result, str) else result.note for _, result in parts)
        verdict = Verdict(
            kernel=kernel.identity,
            label=next((finale.label for finale in finales.values()), ""),
            trials=sum(finale.trials for finale in finales.values()),
            note="; ".join(dict.fromkeys(filter(None, notes))),
            offer=next((finale.offer for finale in finales.values() if finale.offer), None),
        )
        verdict.save(verdict.path_in(inventory.workspace))
        if finales:
            entry = manifest.entry_for(kernel.identity)
            new = [variant for finale in finales.values() for variant in finale.variants]
            variants[kernel] = merge_variants(new, entry.variants if entry else (), finales.keys())
    return write_entries(path, inventory, variants)

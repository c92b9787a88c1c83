"""Confirms each target's leaders beside the running search, and saves every win at once."""

import threading
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from passsearch.evaluate.replayed import Workers
from passsearch.evaluate.targets import Target
from passsearch.formats.document import Dim3
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.results.verdict import Verdict
from passsearch.search.campaign import Campaign
from passsearch.search.confirmation.finalists import Confirmed, finish
from passsearch.search.deadline import Deadline
from passsearch.search.entries import merge_variants, revise_entry, write_entries
from passsearch.search.ray.scheduling import Standing

_TARGETS_AT_ONCE = 16
# A running search is confirmed this often, if it has gained this much, in case the job is killed.
_INTERIM_SECONDS = 180.0
_INTERIM_GAIN = 1.03


class WinnerSaver:
    def __init__(self, inventory: Inventory, path: Path, workers: Workers, rtol: float, deadline: Deadline) -> None:
        self._deadline = deadline
        self._inventory, self._path, self._workers, self._rtol = inventory, path, workers, rtol
        self._pool = ThreadPoolExecutor(_TARGETS_AT_ONCE)
        self._saving = threading.Lock()
        self._is_closed = False
        self._results: dict[Kernel, dict[Dim3, Confirmed | str]] = defaultdict(dict)
        self._latest: dict[str, Future[None]] = {}
        self._interim: dict[str, tuple[float, float]] = {}
        self._concluded: set[str] = set()

    def has_begun(self, key: str) -> bool:
        return key in self._interim

    def confirming(self) -> list[str]:
        return [key for key, future in self._latest.copy().items() if not future.done()]

    def observe(self, campaign: Campaign, standing: Standing) -> None:
        key, now = campaign.target.key, time.monotonic()
        then, speedup = self._interim.setdefault(key, (now, 1.0))
        if now - then > _INTERIM_SECONDS and standing.speedup > _INTERIM_GAIN * speedup:
            self._interim[key] = now, standing.speedup
            self._confirm(campaign)

    def conclude(self, campaign: Campaign) -> None:
        if campaign.target.key not in self._concluded:
            self._concluded.add(campaign.target.key)
            self._confirm(campaign)

    def wait(self) -> list[BaseException]:
        """Returns the failures, once all else is saved."""
        return [error for future in self._latest.values() if (error := future.exception())]

    def create_manifest(self) -> None:
        with self._saving:
            write_entries(self._path, self._inventory, {})

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        with self._saving:
            self._is_closed = True

    def save(self, target: Target, result: Confirmed | str) -> None:
        """A text says why the target was not searched."""
        with self._saving:
            if not self._is_closed:
                self._results[target.kernel][target.block] = result
                self._write(target.kernel)

    def _confirm(self, campaign: Campaign) -> None:
        earlier = self._latest.get(campaign.target.key)

        def is_late() -> bool:
            return self._deadline.left_at_most < campaign.confirming_seconds / 2

        def run() -> None:
            if earlier:
                earlier.exception()
            self.save(campaign.target, finish(campaign, self._workers, self._rtol, is_late))

        self._latest[campaign.target.key] = self._pool.submit(run)

    def _write(self, kernel: Kernel) -> None:
        results = dict(sorted(self._results[kernel].items()))
        confirmations = {block: result for block, result in results.items() if isinstance(result, Confirmed)}
        notes = (result if isinstance(result, str) else result.note for result in results.values())
        verdict = Verdict(
            kernel=kernel.identity,
            label=next((confirmed.label for confirmed in confirmations.values()), ""),
            trials=sum(confirmed.trials for confirmed in confirmations.values()),
            note="; ".join(dict.fromkeys(filter(None, notes))),
            offer=next((confirmed.offer for confirmed in confirmations.values() if confirmed.offer), None),
            distance=max(confirmations.values(), key=lambda c: c.share).distance if confirmations else None,
            contributions={
                key: parts for confirmed in confirmations.values() for key, parts in confirmed.contributions.items()
            },
        )
        verdict.save(verdict.path_in(self._inventory.workspace))
        if confirmations:
            new = [variant for confirmed in confirmations.values() for variant in confirmed.variants]
            spared = {key for confirmed in confirmations.values() for key in confirmed.unjudged}
            revise_entry(
                self._path, self._inventory, kernel, lambda old: merge_variants(new, old, confirmations.keys(), spared)
            )

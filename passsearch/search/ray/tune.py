"""The search as Ray Tune sees it: one Tune trial for each target, whose steps try many recipes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from passsearch.errors import PassSearchError
from passsearch.formats.results.trials import Trial
from passsearch.search.campaign import Campaign
from passsearch.search.learning import SkillLearning
from passsearch.search.loop import RUNS_PER_TRIAL, RankedSearch, Search
from passsearch.search.ray.nodes import home_node
from passsearch.search.ray.roster import Roster
from passsearch.search.ray.scheduling import Budget, Standing
from passsearch.search.ray.workers import RayWorkers
from passsearch.search.strategies.advisor import Advisor
from passsearch.search.strategies.proposer import Proposer

_STEP_SECONDS = 1.0
_GAIN = 1.01
_LANES, _LANES_PER_GPU = 8, 2
_RESTARTS = 2

# Called with a target's key, its standing, and whether its search has ended.
Observer = Callable[[str, Standing, bool], None]


class Ledger:
    """Carries the scheduler's decisions, and the clock, to the running searches."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._started: float | None = None
        self._widths = budget.widths(dict.fromkeys(list(budget.shares)[: budget.lanes], Standing()))

    def set_widths(self, widths: dict[str, int]) -> None:
        self._widths = widths

    def allowance(self, key: str) -> tuple[int, float, float]:
        """A search's recipes in flight, its part of the GPU, and the seconds left. The clock starts at first use."""
        self._started = self._started or time.monotonic()
        width = self._widths.get(key, 2)
        return width, self._budget.gpu_share(width), self._budget.seconds - (time.monotonic() - self._started)


class TargetSearch(tune.Trainable):
    def setup(self, config: dict[str, Any], **shared: Any) -> None:
        self._campaign: Campaign = shared["campaigns"][config["target"]]
        self._workers = RayWorkers(shared["roster"])
        self._ledger = shared["ledger"]
        campaign = self._campaign
        seed = sum(1 for _ in campaign.store)
        brief = shared["briefs"].get(config["target"])
        self._advisor = Advisor(brief, campaign.space, seed) if brief and brief.retrieved else None
        self._proposer = Proposer(campaign.space, campaign.inherited, seed, self._advisor)
        for trial in campaign.store:
            self._proposer.tell(trial)
        parts = self._proposer, campaign.evaluator(self._workers), self._keep
        self._search = RankedSearch(*parts, campaign.ranking) if campaign.ranking else Search(*parts)
        self._started = self._gpu_paid_until = time.monotonic()
        self._gain = self._proposer.leaders.speedup, self._proposer.leaders.count

    def step(self) -> dict[str, Any]:
        width, gpu_share, seconds_left = ray.get(self._ledger.allowance.remote(self._campaign.target.key))
        leaders, failure = self._proposer.leaders, ""
        try:
            has_ended = self._try_for(min(_STEP_SECONDS, seconds_left), width, gpu_share)
        except PassSearchError as error:
            # Tune would start the search again, which mends only a lost process.
            has_ended, failure = True, str(error)
        since_gain, is_late = leaders.count - self._gain[1], seconds_left <= _STEP_SECONDS
        standing = Standing(leaders.count, leaders.speedup, since_gain, time.monotonic() - self._started)
        result = {"standing": asdict(standing), "rounds": self._advisor.rounds if self._advisor else []}
        return {**result, "is_late": is_late, "failure": failure, "done": has_ended or is_late}

    def _try_for(self, seconds: float, width: int, gpu_share: float) -> bool:
        """Whether the recipes have run out."""
        end = time.monotonic() + seconds
        while (remaining := end - time.monotonic()) > 0:
            debt = self._gpu_paid_until - time.monotonic() - _STEP_SECONDS
            trials = self._search.advance(width, min(debt, remaining) if debt > 0 else remaining, debt <= 0)
            if trials is None:
                return True
            for trial in trials:
                cost = RUNS_PER_TRIAL * (trial.microseconds or 0) / 1e6 / gpu_share if gpu_share < 1 else 0
                self._gpu_paid_until = max(self._gpu_paid_until, time.monotonic()) + cost
        return False

    def cleanup(self) -> None:
        self._workers.close()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Takes on the next target, since starting an actor takes seconds."""
        self.cleanup()
        self.setup(new_config)
        return True

    def _keep(self, trial: Trial) -> None:
        self._campaign.store.append(trial)
        leaders = self._proposer.leaders
        if leaders.speedup > _GAIN * self._gain[0]:
            self._gain = leaders.speedup, leaders.count


class BudgetScheduler(FIFOScheduler):
    def __init__(self, budget: Budget, ledger: Any, observe: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._budget = budget
        self._ledger = ledger
        self._observe = observe
        self._running: dict[str, Standing] = {}
        self._started: set[str] = set()

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        key, standing = self._note(trial, result)
        self._running[key] = standing
        others_wait = len(self._budget.shares) > max(len(self._started), self._budget.lanes)
        if self._budget.should_stop(key, standing, others_wait):
            del self._running[key]
        self._observe(key, standing, key not in self._running)
        self._ledger.set_widths.remote(self._budget.widths(self._running))
        return TrialScheduler.CONTINUE if key in self._running else TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        key, standing = self._note(trial, result)
        self._running.pop(key, None)
        self._observe(key, standing, True)

    def _note(self, trial: Any, result: dict[str, Any]) -> tuple[str, Standing]:
        key = trial.config["target"]
        standing = Standing(**{name: result[f"standing/{name}"] for name in asdict(Standing())})
        self._started.add(key)
        return key, standing

    def __getstate__(self) -> dict[str, Any]:
        # Tune saves its experiment at the end, but the trial store is what a search resumes from.
        return {}


class _Ending(tune.Stopper):
    """Ends all searches, the waiting ones too, when the time is up or the event is set."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop, self._is_late = stop, False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        self._is_late |= result["is_late"]
        return False

    def stop_all(self) -> bool:
        return self._is_late or self._stop.is_set()

    def __getstate__(self) -> dict[str, Any]:
        return {}


def search(
    campaigns: Sequence[Campaign],
    roster: Roster,
    seconds: float,
    scratch: Path,
    observe: Observer,
    stop: threading.Event,
    learning: SkillLearning | None = None,
) -> list[PassSearchError]:
    """Returns why searches failed, if any did."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # A run that was cut short goes on with the targets that it did not reach.
    ordered = sorted(campaigns, key=lambda c: c.earlier_rounds / (c.target.share or 1.0))
    shares = {campaign.target.key: campaign.target.share for campaign in ordered}
    lanes = min(len(campaigns), max(_LANES, _LANES_PER_GPU * len(roster.measurers)), max(2, roster.cores // 2))
    budget = Budget(seconds, shares, lanes, width=roster.cores + roster.cores // 2 + 1)
    # The searches write the trial stores, so they run beside the workspace.
    home = home_node()
    place = tune.PlacementGroupFactory([{"memory": 1 << 20}], bundle_label_selector=[{"ray.io/node-id": home.id}])
    keeping = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": home.placement}
    ledger = ray.remote(Ledger).options(**keeping).remote(budget)
    by_key = {campaign.target.key: campaign for campaign in campaigns}
    briefs = learning.briefs if learning else {}
    trainable = tune.with_parameters(TargetSearch, campaigns=by_key, roster=roster, ledger=ledger, briefs=briefs)
    results = tune.Tuner(
        tune.with_resources(trainable, place),
        param_space={"target": tune.grid_search(list(shares))},
        tune_config=tune.TuneConfig(
            scheduler=BudgetScheduler(budget, ledger, observe), max_concurrent_trials=lanes, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            name="search",
            storage_path=str(scratch),
            verbose=0,
            stop=_Ending(stop),
            failure_config=tune.FailureConfig(max_failures=_RESTARTS),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    for result in (results[index] for index in range(len(results))):
        if learning and result.config and result.metrics:
            learning.rounds[result.config["target"]] = result.metrics.get("rounds", [])
    reported = ((results[index].metrics or {}).get("failure") for index in range(len(results)))
    return [*map(PassSearchError, filter(None, reported)), *map(_for_the_user, results.errors)]


def _for_the_user(error: BaseException) -> PassSearchError:
    while hasattr(error, "cause"):
        error = error.cause
    if isinstance(error, PassSearchError):
        return error
    failure = PassSearchError(f"a search worker failed: {error!r}. The trials so far are kept.")
    failure.__cause__ = error
    return failure

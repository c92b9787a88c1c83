"""The search as Ray Tune sees it: one Tune trial for each target, whose steps try many recipes."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from passsearch.errors import PassSearchError
from passsearch.formats.results.trials import Trial
from passsearch.search.campaign import Campaign
from passsearch.search.confirmation.finalists import FINALISTS
from passsearch.search.loop import RankedSearch, Search
from passsearch.search.ray.account import Account
from passsearch.search.ray.nodes import home_node
from passsearch.search.ray.opener import Handover
from passsearch.search.ray.roster import Roster
from passsearch.search.ray.scheduling import Ledger, Schedule, Standing
from passsearch.search.ray.workers import RayWorkers
from passsearch.search.strategies.advisor import Advisor, Round
from passsearch.search.strategies.proposer import Proposer
from passsearch.skills.selector import Brief

_STEP_SECONDS, _POLL_SECONDS = 1.0, 0.05
_GAIN = 1.01
_RESTARTS = 2

# Called with a target's key, its standing if it has begun, and whether its search has ended.
Observer = Callable[[str, Standing | None, bool], None]


class _Running:
    """One target's search, once its campaign is open."""

    def __init__(self, campaign: Campaign, brief: Brief | None, workers: RayWorkers) -> None:
        self._campaign, seed = campaign, campaign.seed + sum(1 for _ in campaign.store)
        self.advisor = Advisor(brief, campaign.space, seed) if brief and brief.retrieved else None
        self._proposer = Proposer(campaign.space, campaign.inherited, seed, self.advisor)
        for trial in campaign.trials:
            self._proposer.tell(trial)
        awaited = (recipe.key for recipe in campaign.space.first_turn())
        self._account = Account(awaited, (trial.recipe.key for trial in campaign.store))
        parts, ranking = (self._proposer, campaign.evaluator(workers), self._keep), campaign.ranking
        self._search = RankedSearch(*parts, ranking, self._account.awaited) if ranking else Search(*parts)
        self._started = time.monotonic()
        self._gain = self._proposer.leaders.speedup, self._proposer.leaders.count

    @property
    def standing(self) -> Standing:
        campaign, leaders = self._campaign, self._proposer.leaders
        return Standing(
            trials=leaders.count,
            speedup=leaders.speedup,
            trials_since_gain=leaders.count - self._gain[1],
            seconds=time.monotonic() - self._started,
            new_trials=self._account.trials,
            has_had_turn=self._account.has_had_turn,
            is_at_limit=bool(campaign.floor and campaign.floor.is_reached(campaign.baseline_us / leaders.speedup)),
            confirming_seconds=campaign.confirming_seconds,
            compile_seconds=max((trial.compile_seconds for trial in leaders.best()[:FINALISTS]), default=0.0),
        )

    def step(self, width: int, gpu_share: float) -> bool:
        """Whether the recipes have run out."""
        end = time.monotonic() + _STEP_SECONDS
        while (remaining := end - time.monotonic()) > 0:
            debt = self._account.debt - _STEP_SECONDS
            trials = self._search.advance(width, min(debt, remaining) if debt > 0 else remaining, debt <= 0)
            if trials is None:
                return True
            for trial in trials:
                self._account.charge(trial, gpu_share)
        return False

    def _keep(self, trial: Trial) -> None:
        self._campaign.store.append(trial)
        leaders = self._proposer.leaders
        if leaders.speedup > _GAIN * self._gain[0]:
            self._gain = leaders.speedup, leaders.count


class TargetSearch(tune.Trainable):
    def setup(self, config: dict[str, Any], **shared: Any) -> None:
        self._key, self._ledger = config["target"], shared["ledger"]
        self._handover: Handover = shared["handover"]
        self._workers = RayWorkers(shared["roster"])
        self._running: _Running | None = None

    def step(self) -> dict[str, Any]:
        if not self._running:
            if not self._wait_for_campaign():
                return {"done": False}
            if not (opened := self._handover.get(self._key)):
                return {"done": True}
            self._running = _Running(*opened, self._workers)
        running, failure = self._running, ""
        try:
            has_ended = running.step(*ray.get(self._ledger.allowance.remote(self._key)))
        except PassSearchError as error:
            # Tune would start the search again, which mends only a lost process.
            has_ended, failure = True, str(error)
        rounds = running.advisor.rounds if running.advisor else []
        return {"standing": asdict(running.standing), "rounds": rounds, "failure": failure, "done": has_ended}

    def cleanup(self) -> None:
        self._workers.close()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Takes on the next target, since starting an actor takes seconds."""
        self.cleanup()
        self.setup(new_config)
        return True

    def _wait_for_campaign(self) -> bool:
        end = time.monotonic() + _STEP_SECONDS
        while not self._handover.has(self._key) and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)
        return self._handover.has(self._key)


class BudgetScheduler(FIFOScheduler):
    def __init__(self, schedule: Schedule, ledger: Any, observe: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._schedule, self._ledger, self._observe = schedule, ledger, observe

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return TrialScheduler.CONTINUE if self._note(trial, result, may_go_on=True) else TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self._note(trial, result, may_go_on=False)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if not trial.should_recover():
            self._note(trial, {}, may_go_on=False)

    def _note(self, trial: Any, result: dict[str, Any], may_go_on: bool) -> bool:
        key, standing = trial.config["target"], None
        if "standing/trials" in result:
            standing = Standing(**{name: result[f"standing/{name}"] for name in asdict(Standing())})
            self._schedule.report(key, standing)
        goes_on = may_go_on and self._schedule.goes_on(key)
        self._observe(key, standing, not goes_on)
        if not goes_on:
            self._schedule.end(key)
        self._ledger.allow.remote(self._schedule.allowances())
        return goes_on

    def __getstate__(self) -> dict[str, Any]:
        # Tune saves its experiment at the end, but the trial store is what a search resumes from.
        return {}


class _Ending(tune.Stopper):
    """Ends all searches, the waiting ones too, when the time is up or the event is set."""

    def __init__(self, schedule: Schedule, stop: threading.Event) -> None:
        self._schedule, self._stop = schedule, stop

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._stop.is_set() or self._schedule.is_over()

    def __getstate__(self) -> dict[str, Any]:
        return {}


def search(
    schedule: Schedule, handover: Handover, roster: Roster, observe: Observer, stop: threading.Event
) -> tuple[dict[str, list[Round]], list[PassSearchError]]:
    """Returns each target's rounds of skills, and why searches failed, if any did."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # The searches write the trial stores, so they run beside the workspace.
    home = home_node()
    place = tune.PlacementGroupFactory([{"memory": 1 << 20}], bundle_label_selector=[{"ray.io/node-id": home.id}])
    keeping = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": home.placement}
    ledger = ray.remote(Ledger).options(**keeping).remote()
    trainable = tune.with_parameters(TargetSearch, handover=handover, roster=roster, ledger=ledger)
    results = tune.Tuner(
        tune.with_resources(trainable, place),
        param_space={"target": tune.grid_search(schedule.keys)},
        tune_config=tune.TuneConfig(
            scheduler=BudgetScheduler(schedule, ledger, observe),
            max_concurrent_trials=schedule.lanes,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            name="search",
            storage_path=str(handover.folder),
            verbose=0,
            stop=_Ending(schedule, stop),
            failure_config=tune.FailureConfig(max_failures=_RESTARTS),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    every = (results[index] for index in range(len(results)))
    metrics = {result.config["target"]: result.metrics for result in every if result.config and result.metrics}
    reported = (PassSearchError(last["failure"]) for last in metrics.values() if last.get("failure"))
    rounds = {key: last.get("rounds", []) for key, last in metrics.items()}
    return rounds, [*reported, *map(_for_the_user, results.errors)]


def _for_the_user(error: BaseException) -> PassSearchError:
    while hasattr(error, "cause"):
        error = error.cause
    if isinstance(error, PassSearchError):
        return error
    failure = PassSearchError(f"a search worker failed: {error!r}. The trials so far are kept.")
    failure.__cause__ = error
    return failure

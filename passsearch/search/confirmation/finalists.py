"""Turns a search's leaders into confirmed variants."""

import operator
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from passsearch.evaluate.checker import round_up
from passsearch.evaluate.evaluator import Evaluator, Uneven
from passsearch.evaluate.replayed import Workers
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.evaluate.targets import Target
from passsearch.formats.manifest import Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.formats.results.verdict import Distance, ToleranceOffer
from passsearch.memo import Memo
from passsearch.search.campaign import Campaign
from passsearch.search.confirmation.contributions import contributions
from passsearch.search.confirmation.shrink import shrink
from passsearch.search.confirmation.steadiness import is_steady, steady_leaders
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space, plain_recipes, with_steps
from passsearch.transforms.choices import Generality
from passsearch.transforms.registry import generality, steps_of

FINALISTS = 3
_KEPT_RESULTS = 32
_LOOSEST_OFFER = 1e-3
_WORTH_A_TOLERANCE = 1.05
_HURRIED = "the budget ended before variants for more sizes were confirmed; run `tune` again"


@dataclass(frozen=True)
class Confirmed:
    variants: list[Variant]
    trials: int
    note: str
    offer: ToleranceOffer | None
    label: str
    contributions: dict[str, dict[str, float]]
    # The target's, of the GPU time.
    share: float
    distance: Distance | None
    # The keys of recipes that gained in their trials, and that a late confirmation had no time to judge.
    unjudged: frozenset[str]


class _Judge:
    """Confirms a recipe once, since several tiers of leaders often shrink to the same."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._results = evaluator, Memo[Variant | str](_KEPT_RESULTS)
        self.refused: set[str] = set()

    def confirm(self, recipe: Recipe) -> Variant | str:
        return self._results.get(recipe.key, lambda: self._confirm(recipe))

    def _confirm(self, recipe: Recipe) -> Variant | str:
        if isinstance(result := self._evaluator.confirm(recipe), Uneven):
            result = self._evaluator.confirm(result.narrower)
        if isinstance(result, str):
            self.refused.add(recipe.key)
        return result


def confirm_best(
    evaluator: Evaluator, finalists: Sequence[Recipe], shrinks: bool = True, judge: _Judge | None = None
) -> Variant | str:
    """The shortest form of the first, or else the first that holds; or why none does."""
    objection, judge = "", judge or _Judge(evaluator)
    shortest = shrink(finalists[0], evaluator.try_all).recipe if shrinks else finalists[0]
    for recipe in {r.key: r for r in (shortest, *finalists)}.values():
        if not isinstance(result := judge.confirm(recipe), str):
            return result
        objection = f"the best recipe was turned down: {result}"
    return objection


def _best_of(
    evaluator: Evaluator, leaders: Sequence[Trial], is_late: Callable[[], bool], is_needed: bool, judge: _Judge
) -> Variant | str | None:
    """None where there was no time for it.

    The search's own times favour the lucky, so the leaders are ranked again before they are confirmed.
    """
    promising = [trial.recipe for trial in leaders[: 2 * FINALISTS] if trial.score >= MIN_SPEEDUP]
    ranked = leaders if is_late() else Leaders(evaluator.try_thoroughly(promising)).best()
    if not (finalists := [trial.recipe for trial in ranked[:FINALISTS] if trial.score >= MIN_SPEEDUP]):
        return ""
    return confirm_best(evaluator, finalists, not is_late(), judge) if is_needed or not is_late() else None


def _distance(campaign: Campaign, variants: Sequence[Variant]) -> Distance | None:
    if not campaign.floor:
        return None
    speedup = (variants[0].evidence.speedup if variants else None) or 1.0
    return Distance(limit=campaign.floor.limit, times=round(campaign.floor.distance(campaign.baseline_us / speedup), 3))


def _offer(campaign: Campaign, evaluator: Evaluator, leaders: Leaders) -> ToleranceOffer | None:
    """What a tolerance would buy, judged from the best recipe with each inexact step."""
    if not (plain := plain_recipes(campaign.target, campaign.traits)):
        return None
    start = next(Space(campaign.target, campaign.traits, plain[:1]).starts())
    best = next((trial.recipe for trial in leaders.best() if trial.recipe.route == "llvm"), start)
    inexact = dict.fromkeys(step for recipe in plain for step in steps_of(recipe) if not step.is_exact)
    trials = evaluator.try_all([with_steps(best, [step]) for step in inexact], rtol=_LOOSEST_OFFER)
    fastest = max(trials, key=lambda trial: trial.score)
    if fastest.score < _WORTH_A_TOLERANCE * leaders.speedup:
        return None
    return ToleranceOffer(rtol=round_up(2 * fastest.error), speedup=round(fastest.score, 2))


def _in_order(confirmed: Iterable[Variant], target: Target) -> list[Variant]:
    """One that serves fewer sizes, or fewer of the run's launches, goes first, and only if it is clearly faster."""

    def speedup(variant: Variant) -> float:
        return variant.evidence.speedup or 0

    kept: dict[tuple[Generality, bool], Variant] = {}
    rated = (((generality(variant.recipe), is_steady(variant.recipe, target)), variant) for variant in confirmed)
    for breadth, variant in sorted(rated, key=lambda pair: (pair[0], speedup(pair[1])), reverse=True):
        rivals = (rival for other, rival in kept.items() if all(map(operator.ge, other, breadth)))
        if all(speedup(variant) > MIN_SPEEDUP * speedup(rival) for rival in rivals):
            kept[breadth] = variant
    return sorted(kept.values(), key=speedup, reverse=True)


def finish(campaign: Campaign, workers: Workers, rtol: float, is_late: Callable[[], bool] = lambda: False) -> Confirmed:
    """The fastest variant comes first. If it serves only some sizes, the best for more sizes follow it.

    Once it is late, only the fastest is confirmed, as strictly as ever, and nothing is shrunk or explained.
    """
    leaders, evaluator = Leaders(campaign.trials), campaign.evaluator(workers)
    tiers = (*map(leaders.best, Generality), steady_leaders(campaign.trials, leaders, campaign.target))
    heads = {tuple(trial.recipe.key for trial in tier[: 2 * FINALISTS]): tier for tier in tiers}
    judge = _Judge(evaluator)
    # Side by side, since each spends most of its time waiting for compiles.
    with ThreadPoolExecutor() as pool:
        offers = not (campaign.target.tolerance(rtol) or is_late())
        offering = pool.submit(_offer, campaign, evaluator, leaders) if offers else None
        running = [
            pool.submit(_best_of, evaluator, tier, is_late, not place, judge)
            for place, tier in enumerate(heads.values())
        ]
    results = [future.result() for future in running]
    variants = _in_order((result for result in results if isinstance(result, Variant)), campaign.target)
    objection = next((result for result in results if result and isinstance(result, str)), "no recipe was faster")
    reasons = ("" if variants else objection, campaign.note, _HURRIED if None in results else "")
    gainers = (trial.recipe.key for trial in campaign.trials if trial.score >= MIN_SPEEDUP) if None in results else ()
    explained = () if is_late() else variants[:1]
    return Confirmed(
        variants=variants,
        trials=leaders.count,
        note="; ".join(filter(None, reasons)),
        offer=offering.result() if offering else None,
        label=campaign.traits.summary.lambda_label,
        contributions={v.recipe.key: contributions(v.recipe, evaluator.try_thoroughly) for v in explained},
        share=campaign.target.share,
        distance=_distance(campaign, variants),
        unjudged=frozenset(gainers) - judge.refused,
    )

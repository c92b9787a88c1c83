"""Turns a search's leaders into confirmed variants."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from passsearch.evaluate.checker import round_up
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.replayed import Workers
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.formats.manifest import Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.formats.results.verdict import ToleranceOffer
from passsearch.search.campaign import Campaign
from passsearch.search.confirmation.contributions import contributions
from passsearch.search.confirmation.shrink import shrink
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space, plain_recipes, with_steps
from passsearch.transforms.choices import Generality
from passsearch.transforms.registry import generality, steps_of

FINALISTS = 3
_LOOSEST_OFFER = 1e-3
_WORTH_A_TOLERANCE = 1.05


@dataclass(frozen=True)
class Confirmed:
    variants: list[Variant]
    trials: int
    note: str
    offer: ToleranceOffer | None
    label: str
    contributions: dict[str, dict[str, float]]


def confirm_best(evaluator: Evaluator, finalists: Sequence[Recipe]) -> Variant | str:
    """The shortest form of the first, or else the first that holds; or why none does."""
    objection = ""
    for recipe in {r.key: r for r in (shrink(finalists[0], evaluator.try_all).recipe, *finalists)}.values():
        if not isinstance(result := evaluator.confirm(recipe), str):
            return result
        objection = f"the best recipe was turned down: {result}"
    return objection


def _best_of(evaluator: Evaluator, leaders: Sequence[Trial]) -> Variant | str:
    """The search's own times favour the lucky, so the leaders are ranked again before they are confirmed."""
    promising = [trial.recipe for trial in leaders[: 2 * FINALISTS] if trial.score >= MIN_SPEEDUP]
    ranked = Leaders(evaluator.try_thoroughly(promising)).best()[:FINALISTS]
    finalists = [trial.recipe for trial in ranked if trial.score >= MIN_SPEEDUP]
    return confirm_best(evaluator, finalists) if finalists else ""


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


def _in_order(confirmed: Iterable[Variant]) -> list[Variant]:
    """A variant that serves fewer sizes goes first, and only if it is clearly faster."""
    kept: list[Variant] = []
    for variant in sorted(confirmed, key=lambda v: (-generality(v.recipe), -(v.evidence.speedup or 0))):
        if not kept or (
            generality(variant.recipe) < generality(kept[0].recipe)
            and (variant.evidence.speedup or 0) > MIN_SPEEDUP * (kept[0].evidence.speedup or 0)
        ):
            kept.insert(0, variant)
    return kept


def finish(campaign: Campaign, workers: Workers, rtol: float) -> Confirmed:
    """The fastest variant comes first. If it serves only some sizes, the best for more sizes follow it."""
    leaders, evaluator = Leaders(campaign.store), campaign.evaluator(workers)
    heads = {tuple(t.recipe.key for t in leaders.best(level)[: 2 * FINALISTS]): level for level in Generality}
    # Side by side, since each spends most of its time waiting for compiles.
    with ThreadPoolExecutor() as pool:
        offering = None if campaign.target.tolerance(rtol) else pool.submit(_offer, campaign, evaluator, leaders)
        results = list(pool.map(partial(_best_of, evaluator), map(leaders.best, heads.values())))
    variants = _in_order(result for result in results if not isinstance(result, str))
    objection = next((result for result in results if result and isinstance(result, str)), "no recipe was faster")
    reasons = [campaign.note] if variants else [objection, campaign.note]
    offer = offering.result() if offering else None
    parts = {variant.recipe.key: contributions(variant.recipe, evaluator.try_thoroughly) for variant in variants[:1]}
    note = "; ".join(filter(None, reasons))
    return Confirmed(variants, leaders.count, note, offer, campaign.traits.summary.lambda_label, parts)

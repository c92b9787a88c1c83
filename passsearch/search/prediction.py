"""`passsearch tune` with no GPU: candidates are ranked by the model, checked on the CPU and marked `predicted`."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from passsearch.errors import CompileError, DeclinedError
from passsearch.evaluate.builder import Traits
from passsearch.evaluate.predicted import CpuWorkers, PredictedEvaluator
from passsearch.evaluate.targets import Target, telling_sample
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.formats.results.verdict import Verdict
from passsearch.search.confirmation.finalists import FINALISTS, confirm_best
from passsearch.search.entries import revise_entry, with_prediction
from passsearch.search.inheritance import from_manifest, refitted
from passsearch.search.leaders import Leaders
from passsearch.search.loop import Search
from passsearch.search.ray.scheduling import Standing
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.proposer import Proposer
from passsearch.transforms.registry import is_exact

# A smaller predicted gain is well within the model's error.
_LEAST_GAIN = 1.2
# A longer search mostly finds the model's mistakes.
_MOST_CANDIDATES = 300
_Observer = Callable[[Standing], None]


class Allowance(NamedTuple):
    """A target's seconds: for trying recipes, and for that with the CPU executor's runs before and after."""

    searching: float
    in_all: float


def predict(
    workers: CpuWorkers,
    inventory: Inventory,
    target: Target,
    path: Path,
    allowance: Allowance,
    rtol: float,
    observe: _Observer,
) -> None:
    """Replaces the target's predicted variant, if it has one. A target that a GPU has judged stays as it is."""
    manifest = Manifest.load_or_empty(path)
    entry = manifest.entry_for(target.kernel.identity)
    old = entry.variants if entry else ()
    stores = map(TrialStore, inventory.workspace.trials.glob(f"{target.key}.*.jsonl"))
    was_timed = any(trial.microseconds for store in stores for trial in store)
    if was_timed or any(v.evidence.kind == "measured" and v.guard.block == target.block for v in old):
        return
    verdict, leaders = Verdict(kernel=target.kernel.identity), Leaders()
    try:
        new = _search(workers, target, from_manifest(manifest, target), allowance, rtol, leaders, observe)
        revise_entry(path, inventory, target.kernel, lambda now: with_prediction(now, new, target.block))
    except (CompileError, DeclinedError) as error:
        verdict = verdict.replace(note=f"no prediction: {error}")
    verdict.replace(trials=leaders.count).save(verdict.path_in(inventory.workspace))


def predicting(workers: CpuWorkers, target: Target, rtol: float) -> tuple[PredictedEvaluator, Traits]:
    traits = workers.builder.traits(target.kernel.identity.key, telling_sample(target).recording.launch)
    if obstacle := traits.obstacle or traits.llvm_obstacle:
        raise DeclinedError(f"the CPU executor needs LLVM IR, and {obstacle}")
    return PredictedEvaluator(workers, target, list(filter(is_exact, plain_recipes(target, traits))), rtol), traits


def _search(
    workers: CpuWorkers,
    target: Target,
    old: Sequence[Recipe],
    allowance: Allowance,
    rtol: float,
    leaders: Leaders,
    observe: _Observer,
) -> Variant:
    started = time.monotonic()
    evaluator, traits = predicting(workers, target, rtol)
    # Checking a winner takes about as long as checking the original did.
    end = time.monotonic() + min(allowance.searching, allowance.in_all - 2 * (time.monotonic() - started))

    def keep(trial: Trial) -> None:
        leaders.add(trial)
        observe(Standing(leaders.count, leaders.speedup))

    space = Space(target, traits, [evaluator.reference], with_vendor=False)
    proposer = Proposer(space, [refitted(recipe, space) for recipe in old if recipe.route == "llvm"], 0)
    Search(proposer, evaluator, keep).run(
        2 * workers.cores, lambda: leaders.count >= _MOST_CANDIDATES or time.monotonic() > end
    )
    finalists = [trial.recipe for trial in leaders.best()[:FINALISTS] if trial.score >= _LEAST_GAIN]
    result = (
        confirm_best(evaluator, finalists) if finalists else f"the model expects no recipe to gain {_LEAST_GAIN} times"
    )
    if isinstance(result, str):
        raise DeclinedError(result)
    return result

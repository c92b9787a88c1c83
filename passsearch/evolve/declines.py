"""The steps that the inner search could not use on a kernel, and why. A small edit can unlock one."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from passsearch.compile import stages
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError, FormatError
from passsearch.evaluate.targets import Target
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.guard.rule import listed
from passsearch.transforms.registry import all_transforms, parse_step

# A search is never offered these where they cannot apply, so no trial has the reason. By the trait they need.
_PROBES = {"jam:x=2": "", "stage": "load-in-loop", "spread:parts=2": "store-in-loop", "private-bins": "atomics"}


def declined_steps(
    compiler: KernelCompiler, target: Target, traits: Iterable[str], stores: Path, sandbox: Sandbox
) -> tuple[str, ...]:
    """A line for each reason. It needs no GPU. `stores` is the folder of the target's trials, if it has any."""
    if obstacle := compiler.obstacle() or compiler.llvm_obstacle(sandbox):
        return (f"Every step but launch bounds is declined: {obstacle}.",)
    used, declined = set[str](), []
    for trial in _trials(stores, target):
        if trial.status == "ok":
            used.update(step.name for step in trial.recipe.all_steps)
        elif trial.status == "declined":
            declined.append(trial)
    reasons = dict(_probed(compiler, target, {"", *traits}, sandbox))
    for trial in declined:
        # Among several steps that never worked, there is no telling which was meant.
        if len(suspects := {step.name for step in trial.recipe.all_steps} - used) == 1:
            reasons.setdefault(suspects.pop(), trial.detail)
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        if name not in used and name in all_transforms():
            by_reason[reason].append(f"`{name}` ({_purpose(name)})")
    return tuple(f"Declined {listed(names)}: {reason}." for reason, names in by_reason.items())


def _trials(stores: Path, target: Target) -> Iterator[Trial]:
    for path in sorted(stores.glob(f"{target.key}.*.jsonl")):
        with contextlib.suppress(FormatError):
            yield from TrialStore(path)


def _probed(compiler: KernelCompiler, target: Target, traits: set[str], sandbox: Sandbox) -> Iterator[tuple[str, str]]:
    ir, unit = compiler.prepared_ir(sandbox), compiler.unit
    for step in (parse_step(text).stored for text, trait in _PROBES.items() if trait in traits):
        recipe = Recipe(route="llvm", no_alias=True, block=target.block, steps=(step,))
        try:
            sandbox.call(stages.specialise, ir, recipe, unit.arithmetic, unit.is_clang)
        except DeclinedError as error:
            yield step.name, str(error)
        except CompileError:
            continue


def _purpose(name: str) -> str:
    summary = all_transforms()[name].SUMMARY.partition(". ")[0].removesuffix(".")
    return summary[0].lower() + summary[1:]

"""Counts the trials that a search needs with and without skills, with no GPU: python -m benchmarks.table_search

The real proposer runs against the suite's stored H100 tables. A recipe that a table lacks gets the time of the nearest
one that it has, so every count is simulated. The starter library has seen none of these programs.
"""

import argparse
import contextlib
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import projects
from benchmarks.results import FOLDER, save_rows, stamp
from benchmarks.search.figures import LEAST_GAIN, goal_for
from benchmarks.speed import Batch
from benchmarks.stored_tables import read_table
from passsearch.compile.unit import UnitCode
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.table import TableEvaluator
from passsearch.evaluate.targets import Sample, Target
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.options.passes import OPTIONS, split_pipeline
from passsearch.formats.recipe import EXACT_FUSIONS, Recipe
from passsearch.formats.recording import Launch, Recording
from passsearch.formats.results.trials import Trial
from passsearch.formats.skill import Library
from passsearch.search.learning import brief_for, characterise
from passsearch.search.loop import Search
from passsearch.search.space import Space, plain_recipes
from passsearch.search.strategies.advisor import Advisor
from passsearch.search.strategies.proposer import Proposer
from passsearch.skills.library import STARTER
from passsearch.transforms.registry import launched_block

_MAX_TRIALS = 500


def _place(recipe: Recipe) -> list[float]:
    """Coordinates in which the choices that matter more lie further apart."""
    block, passes = launched_block(recipe) or (1, 1, 1), split_pipeline(recipe.passes)
    registers = recipe.max_registers or (recipe.min_blocks and min(255, 65536 / recipe.min_blocks / math.prod(block)))
    return [
        20 * (recipe.route == "llvm"),
        4 * recipe.no_alias,
        recipe.aligned,
        3 * bool(recipe.scalars),
        bool(recipe.ranges),
        0.5 * bool(recipe.grid),
        *map(math.log2, (*block, *(recipe.coarsen or (1, 1, 1)))),
        bool(registers),
        math.log2(registers or 64),
        math.log2(1 + recipe.options.get("unroll-count", 0)),
        *(
            0.3 * math.log2(1 + recipe.options.get(name, 300))
            for name in ("unroll-threshold", "unroll-partial-threshold")
        ),
        *(name in recipe.options for name in OPTIONS if not name.startswith("unroll")),
        *(f"default<{level}>" in passes for level in ("O1", "O2", "O3", "Os")),
        0.3 * math.log2(1 + len(passes)),
        recipe.codegen_level / 4,
        *(0.5 * (recipe.fusion == fusion) for fusion in EXACT_FUSIONS),
    ]


@dataclass(frozen=True)
class Program:
    name: str
    table: TableEvaluator
    space: Space
    traits: tuple[str, ...]


def _launch(inventory: Inventory, kernel: Kernel, rows: Sequence[Trial]) -> Launch:
    """The recorded launch, as far as the table's recipes tell it."""
    known = next(row.recipe for row in rows if row.recipe.grid and row.recipe.scalars)
    entry = UnitCode.load(inventory.workspace, kernel.capture).ptx.symbols[kernel.code.mangled]
    values = {scalar.parameter: scalar.value for scalar in known.scalars}
    arguments = [values.get(index, 0).to_bytes(p.size, "little").hex() for index, p in enumerate(entry.parameters)]
    return Launch.model_validate({"grid": known.grid, "block": known.block, "arguments": arguments})


def load_programs(work: Path) -> list[Program]:
    batch, programs = Batch(projects.suite(), work, "sm_90"), []
    if not Inventory(batch.workspace).kernels:
        batch.build("plain", NVCC="passsearch-nvcc")
    inventory = Inventory(batch.workspace)
    with contextlib.closing(Builder(batch.workspace, inventory.kernels, (), 1)) as builder:
        for kernel in inventory.kernels:
            rows = read_table(name := kernel.identity.unit.partition("/")[0])
            launch, traits = _launch(inventory, kernel, rows), builder.traits(kernel.identity.key)
            recording = Recording(kernel=kernel.identity, symbol="", cubin=kernel.code.hash, ordinal=1, launch=launch)
            target = Target(kernel, launch.block, 1.0, (Sample(name, recording, 1.0),))
            # The first rows try the fusion modes. Later ones use only those that the search kept.
            later = (row for row in rows[len(EXACT_FUSIONS) :] if row.recipe.route == "llvm")
            plain = {recipe.fusion: recipe for recipe in plain_recipes(target, traits)}
            space = Space(target, traits, [plain[mode] for mode in dict.fromkeys(row.recipe.fusion for row in later)])
            programs.append(
                Program(
                    name, TableEvaluator(rows, _place), space, characterise(batch.workspace, target, traits.summary)[0]
                )
            )
    return programs


def search(program: Program, advisor: Advisor | None, seed: int, goal: float) -> int:
    """The trials until the goal is reached, or the limit."""
    proposer = Proposer(program.space, (), seed, advisor)
    leaders = proposer.leaders
    Search(proposer, program.table).run(1, lambda: leaders.speedup >= goal or leaders.count >= _MAX_TRIALS)
    return leaders.count


def compare(program: Program, seeds: range) -> dict[str, float]:
    brief = brief_for(Library.load(STARTER).skills, program.traits)
    goal = goal_for(program.table.best)
    advised = [search(program, Advisor(brief, program.space, seed), seed, goal) for seed in seeds]
    plain = [search(program, None, seed, goal) for seed in seeds]
    counts = {"with_skills": statistics.median(advised), "without": statistics.median(plain)}
    return {"best": round(program.table.best, 3), **counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--work", type=Path, default=Path("build/tables"))
    parser.add_argument("--results", type=Path, default=FOLDER / "skills.json")
    arguments = parser.parse_args()
    programs, rows = load_programs(arguments.work.absolute()), {}
    for program in (program for program in programs if program.table.best >= LEAST_GAIN):
        rows[program.name] = compare(program, range(arguments.seeds))
        print(program.name, rows[program.name], flush=True)
    ratios = [row["with_skills"] / row["without"] for row in rows.values()]
    means = {"median": statistics.median(ratios), "geometric_mean": statistics.geometric_mean(ratios)}
    summary = {"commit": stamp()["commit"], "times": "simulated", "seeds": arguments.seeds, "limit": _MAX_TRIALS}
    save_rows(arguments.results, rows, summary | {f"ratio_{name}": round(mean, 2) for name, mean in means.items()})
    print(means)


if __name__ == "__main__":
    main()

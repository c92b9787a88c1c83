"""Finds the structures that a search tries for a kernel. They depend on one another, so they are offered in sets."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from passsearch.analysis.accesses import Trace
from passsearch.analysis.summary import KernelSummary
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.nvidia.limits import WARP_SIZE, limits_of, multiprocessor_count
from passsearch.transforms.choices import Survey, in_turns
from passsearch.transforms.facts import Aligned, Block, Grid, NoAlias, Scalar
from passsearch.transforms.layout import Layout
from passsearch.transforms.layout.solver import launch_scalars, solve_layouts
from passsearch.transforms.layout.static_shared import as_static
from passsearch.transforms.registry import recipe_of
from passsearch.transforms.restructure.jam import Jam, Retile
from passsearch.transforms.restructure.private_bins import PrivateBins, tallied_arrays
from passsearch.transforms.restructure.profile import Profile, profile_of
from passsearch.transforms.restructure.restructuring import PROMISING, company_of, simplify
from passsearch.transforms.restructure.shapes import Ranking, Shape
from passsearch.transforms.restructure.spread import Spread, find_plan
from passsearch.transforms.restructure.stage import Staged
from passsearch.transforms.transform import Rewriting, Steps, Transform

_KEPT_OF_A_KIND, _SOLVED, _TRACED_TURNS = 10, 2, 2
_CLEAR_GAIN, _SHARE_OF_THE_BEST, _REPEAT_COST = 1.3, 0.3, 1.2
# For each doubling of a jam: where the model sees little between two, the smaller compiles sooner.
_SIZE_COST = 1.03


def survey(ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
    ir, static = as_static(ir, launch)
    facts: list[Transform] = [NoAlias(), Aligned(), Block.of(launch.block), Grid.of(launch.grid)]
    facts += (Scalar(**dict(scalar)) for scalar in launch_scalars(summary, launch))
    try:
        company = company_of(*ir.open())
    except DeclinedError:
        return Survey()
    work = _rewritten(ir, facts)
    simplify(work.module)
    profile = profile_of(work.module, work.kernel, launch.block)
    ranked = Ranking(profile, company, launch.grid, launch.block, ir.target.arch).ranked()
    by_kind: dict[tuple[str, ...], list[Steps]] = defaultdict(list)
    for steps in (_steps(shape, launch) for shape in _varied(ranked)):
        by_kind[tuple(step.NAME for step in steps)].append(steps)
    rare = [] if company.is_sequenced else [list(_binned(ir, profile, launch))]
    rare.append([] if company else list(_spread(work, launch)))
    solved = list(_with_layouts(ir, summary, facts, by_kind.get((Jam.NAME,), [])[:_SOLVED]))
    kinds = (*rare, *(found[:_KEPT_OF_A_KIND] for found in by_kind.values()), solved)
    is_promising = any(rare) or any(gain >= _CLEAR_GAIN for gain, _ in ranked)
    offers = tuple(tuple(step.stored for step in (*static, *steps)) for steps in in_turns(*kinds))
    return Survey(offers, traits=(PROMISING,) * is_promising)


def _varied(ranked: Sequence[tuple[float, Shape]]) -> list[Shape]:
    """The model errs alike on shapes that join the same threads, so each of them makes the next wait."""
    repeats, scores = Counter[tuple[Dim3, bool]](), {}
    for gain, shape in ranked:
        if gain >= _SHARE_OF_THE_BEST * ranked[0][0]:
            size_cost = _SIZE_COST ** math.log2(math.prod(shape.copies))
            scores[shape] = gain / size_cost / _REPEAT_COST ** repeats[shape.copies, shape.is_staged]
            repeats[shape.copies, shape.is_staged] += 1
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _rewritten(ir: KernelIr, steps: Sequence[Transform]) -> Rewriting:
    work = Rewriting(*ir.open(), recipe := recipe_of("llvm", steps), grid=recipe.grid, block=recipe.block)
    for step in steps:
        step.inspect(work)
    for step in steps:
        work.apply(step)
    return work


def _steps(shape: Shape, launch: Launch) -> Steps:
    steps: list[Transform] = []
    if math.prod(shape.copies) > 1:
        steps.append(Jam(**dict(zip(AXES, shape.copies, strict=True)), run=shape.run, block=shape.block))
    elif shape.block != launch.block:
        steps.append(Retile.of(shape.block))
    return (*steps, *[Staged(helpers=shape.helpers)] * shape.is_staged)


def _spread(work: Rewriting, launch: Launch) -> Iterator[Steps]:
    """Only a launch that leaves much of the GPU idle has use for more threads."""
    threads, arch = math.prod((*launch.grid, *launch.block)), work.module.target.arch
    room = multiprocessor_count(arch) * limits_of(arch).warps * WARP_SIZE / threads
    if room < 2 or launch.grid[2] > 1:
        return
    with contextlib.suppress(DeclinedError):
        turns = find_plan(work.module, work.kernel).counted.loop.trip_count()
        filling = 1 << math.ceil(math.log2(room))
        counts = (min(count, turns or count, 4096) for count in (4 * filling, filling, 16 * filling))
        for parts in dict.fromkeys(count for count in counts if count > 1):
            yield (Spread(parts=parts),)
            yield Spread(parts=parts), Jam(z=4)


def _binned(ir: KernelIr, profile: Profile, launch: Launch) -> Iterator[Steps]:
    """A block's own counters pay only if it has many atomics for each, so its threads take on more."""
    with contextlib.suppress(DeclinedError):
        tallied_arrays(Trace(*ir.open()))
        threads = launch.grid[0] * launch.block[0]
        jams = [(Jam(x=x, run=4, block=launch.block),) for x in (32, 8) if "x" in profile.axes and x * 4096 <= threads]
        warps = -(-math.prod(launch.block) // WARP_SIZE)
        sets = (PrivateBins(), PrivateBins(bins=4096), PrivateBins(copies=min(8, warps)))
        yield from ((*jam, bins) for bins in dict.fromkeys(sets) for jam in (*jams, ()))


def _with_layouts(
    ir: KernelIr, summary: KernelSummary, facts: Sequence[Transform], jams: list[Steps]
) -> Iterator[Steps]:
    """Threads that run as one meet the banks otherwise, so their shared layout is solved on the jammed kernel."""
    if not (jams and summary.has_shared_memory):
        return
    arrays = [variable.name for variable in ir.open()[0].shared_variables]
    for steps in jams:
        with contextlib.suppress(DeclinedError):
            work = _rewritten(ir, (*facts, *steps))
            work.module.run("globaldce")
            if work.block and arrays == [variable.name for variable in work.module.shared_variables]:
                jammed = KernelIr(work.module.bitcode(), ir.symbol, ir.target)
                for layouts in solve_layouts(jammed, work.block, turns=_TRACED_TURNS).choices[:1]:
                    yield (*steps, *(Layout(**dict(layout)) for layout in layouts))

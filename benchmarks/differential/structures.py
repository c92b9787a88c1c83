"""New structures with any factors. A search would offer few for launches as small as the tester's, and no odd ones."""

import random

from benchmarks.differential.kernels import TABLE_LOOPS, Kernel
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch
from passsearch.search.space import with_steps
from passsearch.transforms.facts import Block, NoAlias
from passsearch.transforms.layout.static_shared import StaticShared
from passsearch.transforms.restructure.jam import Jam, Retile
from passsearch.transforms.restructure.private_bins import PrivateBins
from passsearch.transforms.restructure.spread import Spread
from passsearch.transforms.restructure.stage import Staged
from passsearch.transforms.transform import Transform


def restructured(recipe: Recipe, kernel: Kernel, launch: Launch, chance: random.Random) -> Recipe:
    choose, further, block = chance.choice, _further_steps(kernel, chance), launch.block
    facts: list[Transform] = [Block.of(block), *[NoAlias()] * bool(further)]
    if launch.shared_bytes and chance.random() < 0.8:
        facts.append(StaticShared(size=launch.shared_bytes))
    x, y = choose((2, 3, 4, 8)), choose((1, 2, 3)) if kernel.is_planar else 1
    shape = (choose((5, 16, 32, 48)), choose((1, 3, 4)) if kernel.is_planar else 1, 1)
    threads: list[list[Transform]] = [[Jam(x=x, y=y, run=choose((None, 1)))], *[[]] * bool(further)]
    if kernel.cooperates:
        threads.append([Jam(x=choose((2, 4)), run=1, block=block)])
    else:
        threads += [[Jam(x=x, y=y, run=choose((1, x)), block=shape)], [Retile.of(shape)]]
    return with_steps(recipe, (*facts, *choose(threads), *further))


def _further_steps(kernel: Kernel, chance: random.Random) -> list[Transform]:
    choose, steps = chance.choice, list[Transform]()
    if kernel.is_one_loop:
        steps.append(Spread(parts=choose((2, 3, 7))))
    if any(loop in kernel.source for loop in TABLE_LOOPS):
        staged = Staged(turns=choose((None, 8)), helpers=choose((1, 1, 3)), asynchronous=choose((False, True)))
        steps += [staged] * (not kernel.cooperates)
    if ("atomicAdd" in kernel.source) != ("atomicMax" in kernel.source):
        steps.append(PrivateBins(bins=choose((8, 32)), copies=choose((1, 3))))
    return steps

"""Pass pipelines to start from, and small changes to them."""

import random

from passsearch.formats.passes import FUNCTION_PASSES, LOOP_PASSES, split_pipeline
from passsearch.formats.recipe import DEFAULT_PASSES

# The core of -O3 spelled out, so that its order can be permuted.
SPELLED_OUT = (
    "instcombine,simplifycfg,reassociate,loop-rotate,licm,simple-loop-unswitch,instcombine,indvars,"
    "loop-unroll-full,sroa,gvn,sccp,instcombine,jump-threading,correlated-propagation,dse,licm,loop-unroll,sroa,"
    "instcombine,licm,simplifycfg"
)
STARTS = (
    DEFAULT_PASSES,
    "default<O2>",
    "default<O1>",
    "default<Os>",
    SPELLED_OUT,
    f"{DEFAULT_PASSES},{DEFAULT_PASSES}",
    f"loop-rotate,licm,{DEFAULT_PASSES}",
    f"{DEFAULT_PASSES},separate-const-offset-from-gep,gvn,slsr,nary-reassociate",
    "instcombine,loop-rotate,licm,gvn,loop-unroll,instcombine",
)
_INSERTABLE = sorted((FUNCTION_PASSES | LOOP_PASSES) - {"lcssa", "loop-simplify", "mem2reg", "loop-reduce"})
_MAX_LENGTH = 40


def mutate_pipeline(pipeline: str, chance: random.Random) -> str:
    """Inserts, drops, moves or swaps passes, or shuffles a short stretch of them."""
    passes = split_pipeline(pipeline)
    change = chance.choice(("insert", "insert", "drop", "move", "swap", "shuffle")) if len(passes) > 1 else "insert"
    first, second = (chance.randrange(max(1, len(passes))) for _ in range(2))
    if change == "insert" and len(passes) < _MAX_LENGTH:
        passes.insert(chance.randint(0, len(passes)), chance.choice(_INSERTABLE))
    elif change == "move":
        passes.insert(second, passes.pop(first))
    elif change == "swap":
        passes[first], passes[second] = passes[second], passes[first]
    elif change == "shuffle":
        stretch = passes[first : first + 5]
        passes[first : first + 5] = chance.sample(stretch, len(stretch))
    else:
        del passes[first]
    return ",".join(passes)

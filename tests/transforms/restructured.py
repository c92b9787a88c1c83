"""Launches of restructured.cu's kernels, and the steps that each is tested with, on the CPU and on a GPU."""

import itertools

import numpy as np

from passsearch.formats.recipe import DEFAULT_PASSES
from passsearch.transforms.registry import parse_step, recipe_of
from tests.emulate.bench import Call, spread

TYPES = {
    **dict.fromkeys(("product", "gram", "tiled", "rows", "pairs", "adds", "diagonal", "running"), np.float32),
    **dict.fromkeys(("waves", "block_sums"), np.float32),
    **dict.fromkeys(("adds_shorts", "adds_bfloat16"), np.int16),
    "columns": np.float64,
}
BLOCKS = {"product": (32, 8, 1), "gram": (32, 8, 1), "tiled": (32, 32, 1)}
# The elements of each array, if not n times n.
LENGTHS = {
    **dict.fromkeys(("rows", "columns"), lambda n: (n, n * n, n)),
    **dict.fromkeys(("adds", "adds_shorts", "adds_bfloat16", "tree", "shuffles", "bounded"), lambda n: (n, n, n)),
    **dict.fromkeys(("waves", "groups", "warp_tiles", "scans"), lambda n: (n, n, n)),
    "counts": lambda n: (256, n, 1),
    "block_sums": lambda n: (n, 2 * n, n),
    "ragged": lambda n: (n, n, 12),
    "strides": lambda n: (5 * n, 5 * n, 1),
    # The guard refuses an array that ends before the first element that could be read.
    "picky": lambda n: (n, max(n * n, 2), 9 * n),
    "shifts": lambda n: (4 * n * n, n, n),
    "extremes": lambda n: (16, 128, n),
}
SIZES = (1, 37, 128, 203)

# fmt: off
CASES = [
    ("product", "jam:x=4,y=8"), ("product", "jam:x=3,y=5,run=1"), ("product", "jam:x=8,y=8,run=4,block=16x16x1 stage"),
    ("product", "stage:turns=8"), ("product", "retile:x=20,y=3"), ("product", "reshape:x=16,y=4 jam:y=2 stage"),
    ("gram", "jam:x=4,y=4,run=2,block=8x16x1 stage:asynchronous=true"), ("gram", "jam:x=2,y=3,block=5x7x1 stage"),
    ("tiled", "jam:x=2,y=8"), ("tiled", "jam:x=4,y=2,run=1,block=16x32x1"), ("tiled", "jam:x=2,y=2,block=32x32x1"),
    ("rows", "retile:x=32 stage:helpers=8"), ("rows", "retile:x=16 stage:helpers=5,turns=16,asynchronous=true"),
    ("columns", "retile:x=32 stage:helpers=4"), ("columns", "jam:x=2 stage"),
    ("picky", "stage"), ("picky", "retile:x=8 stage:helpers=4,turns=8"),
    ("pairs", "spread:parts=16"), ("pairs", "spread:parts=300 jam:z=4"), ("pairs", "jam:x=4"),
    ("shifts", "spread:parts=7"), ("diagonal", "spread:parts=64"),
    ("adds", "jam:x=4"), ("adds_shorts", "jam:x=16,run=8,block=32x1x1"), ("adds_bfloat16", "jam:x=8"),
    ("ragged", "jam:x=4"), ("ragged", "jam:x=3,run=1,block=7x1x1"), ("strides", "jam:x=4,block=24x1x1"),
    ("tree", "jam:x=4"), ("tree", "jam:x=2,run=1"), ("tree", "retile:x=64"),
    ("shuffles", "jam:x=2"), ("bounded", "retile:x=160"),
    ("counts", "private-bins"), ("counts", "jam:x=8,run=4,block=64x1x1 private-bins:bins=32,copies=2"),
    ("counts", "retile:x=100"), ("extremes", "private-bins:bins=16,copies=3"),
    ("waves", "jam:x=4"), ("waves", "retile:x=48"), ("groups", "jam:x=4"), ("groups", "retile:x=192"),
    ("warp_tiles", "jam:x=2"), ("scans", "jam:x=2"), ("block_sums", "jam:x=2"),
    ("ragged", "early-loads"), ("tiled", "jam:y=2 early-loads:count=3"), ("waves", "jam:x=2 early-loads"),
]
# fmt: on


def builds_of(cases):
    """A build holds one recipe for each kernel."""
    by_kernel = [[case for case in cases if case[0] == name] for name in dict(cases)]
    return [dict(filter(None, build)) for build in itertools.zip_longest(*by_kernel)]


def call_of(name, n):
    block = BLOCKS.get(name, (64, 1, 1))
    lengths = LENGTHS.get(name, lambda n: [n * n] * 3)(n)
    arrays = [spread(length, TYPES.get(name, np.uint32), seed) for seed, length in enumerate(lengths)]
    if name == "adds_bfloat16":
        arrays = [array & 0x3FFF for array in arrays]
    x, y, _ = (-(-n // extent) if extent > 1 else 1 for extent in block)
    return Call((*arrays, np.int32(n)), (x, y, 1), block)


def recipe_for(call, steps, facts="no-alias aligned", more=()):
    block = "block:x={},y={}".format(*call.block)
    texts = (*facts.split(), block, *steps.split(), f"passes:pipeline={DEFAULT_PASSES}")
    return recipe_of("llvm", [*map(parse_step, texts), *more])


def offers_of(transform, bench, name, call):
    """What a search would be offered for this launch."""
    kernel, launch = bench.kernel(name), bench.recording(call).launch
    ir, summary = kernel.prepared_ir(bench.sandbox), kernel.summary(bench.sandbox)
    return bench.sandbox.call(transform.survey, ir, summary, launch).offers

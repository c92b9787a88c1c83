"""From a file to a release on a host without MLIR. Candidates run on the CPU executor."""

import contextlib
import itertools

import numpy as np

from passsearch.cli import prepare
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.options.tiling import stock_launch
from passsearch.search.space import Space, plain_recipes
from passsearch.transforms.linalg import TileLinalg, tiling_of
from passsearch.transforms.words import recipe_sentences
from tests.emulate.bench import Call, benches, spread
from tests.evolve.emulated import add_launch
from tests.mlir_project import without_mlir

SOURCE = """func.func @product(%c: memref<70x132xf32>, %a: memref<70x41xf32>, %b: memref<41x132xf32>) {
  linalg.matmul ins(%a, %b : memref<70x41xf32>, memref<41x132xf32>) outs(%c : memref<70x132xf32>)
  return
}"""
MAIN = '#include "generated/product.mlir.h"\nint main() { return launch_product(nullptr, nullptr, nullptr); }\n'
BUILD = ("main.cpp", "generated/product.mlir.cu", "-o", "app")


def test_a_search_opens_with_tilings_that_are_exact_and_a_host_without_mlir_releases_them(project, sandbox, tmp_path):
    source, bare = project.write("product.mlir", SOURCE), without_mlir(project)
    project.write("main.cpp", MAIN)
    prepare.run([source])
    project.run("passsearch-cc", "--mlir", source, "generated", "90", "/", env=bare)
    project.capture(*BUILD, env=bare)
    launch = stock_launch((70, 132))
    arrays = (spread(shape, np.float32, seed) for seed, shape in enumerate([(70, 132), (70, 41), (41, 132)]))
    call = Call(tuple(arrays), launch.grid, launch.block)
    add_launch(project, "product", call.grid, call.block, *call.arguments)

    (target,) = find_targets(project.inventory, None)
    with contextlib.closing(Builder(project.workspace, [target.kernel], [], 1)) as builder:
        traits = builder.traits(target.kernel.identity.key, target.samples[0].recording.launch)
    starts = list(filter(tiling_of, Space(target, traits, plain_recipes(target, traits)[:1]).starts()))
    promoted = next(start for start in starts if tiling_of(start).depth)
    staged = next(start for start in starts if "stage" in [step.name for step in start.steps])
    assert len(set(map(tiling_of, starts))) > 20
    with benches(tmp_path, sandbox) as bench_for:
        bench = bench_for(project)
        for start in (promoted, staged):
            assert bench.written("product", call, start) == bench.written("product", call)

    steps = itertools.chain.from_iterable(("--step", str(step)) for step in promoted.all_steps)
    project.passsearch("pin", "product", *steps, env=bare)
    project.release(*BUILD, env={**bare, "PASSSEARCH_STRICT": "1"})
    assert project.has_variant("app")
    assert "through shared memory" in " ".join(recipe_sentences(promoted))
    other = f"{TileLinalg.NAME}:extents=70x132,tile=3x5,each=1x1"
    assert "passsearch[mlir]" in project.passsearch("pin", "product", "--step", other, env=bare, status=1).stderr

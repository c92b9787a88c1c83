"""The real recorder, on a stand-in for the driver and CUPTI."""

import contextlib
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from passsearch import toolchain
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.capture import code_store
from passsearch.formats.project.promises import Promises
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import memory_store
from passsearch.guard.admission import refusal
from passsearch.guard.reasons import Reason
from passsearch.replay.floats import float_runs
from passsearch.replay.textures import resource_of, sampler_of, shape_of, upload_of
from passsearch.search.confirmation.steadiness import is_steady
from passsearch.search.space import Space, as_promised, plain_recipes
from passsearch.transforms.registry import parse_step, recipe_of
from tests.guard.mocked import COOPERATIVE, EVENT, PRIORITY, PROGRAMMATIC
from tests.project import PROGRAMS, Project

SOURCE = """
#define KERNEL(name, index) extern "C" __global__ void name(float* y, const float* x, int n, int start) { \\
  const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[start + i] = x[index] + 1; }
KERNEL(adds, start + i)
KERNEL(gathers, start + i + int(y[start + i] > 1e30f) * __float_as_int(x[0]))
extern "C" __global__ void fetches(float* y, cudaTextureObject_t x, int n, int) {
  if (threadIdx.x < n) y[threadIdx.x] = tex1Dfetch<float>(x, threadIdx.x) + 1;
}
"""
ARENA = "arena = allocate(60 << 30); y, x = arena + (9 << 30), arena + (50 << 30); floats(x, 9000)[:] = 2;"
APART = "y, x = allocate(1024), allocate(1024); floats(x, 256)[:] = 2;"


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    project, toolkit = Project(tmp_path_factory.mktemp("driver")), toolchain.find_toolkit()
    project.write("k.cu", SOURCE)
    project.capture("-c", "k.cu")
    (project.root / "cubin").write_bytes(code_store(project.workspace).get(project.inventory.captures[0].cubin))
    headers = (f"-I{toolkit / folder}" for folder in ("include", "extras/CUPTI/include"))
    flags = ("-std=c++17", "-w", "-shared", "-fPIC", "-Wl,-z,nodelete", *headers)
    project.run("c++", *flags, PROGRAMS / "mock_driver.cpp", "-o", "libcuda.so.1", "-ldl")
    command = f"{sys.executable} {Path(__file__).with_name('mock_application.py')}"
    settings = '"$PASSSEARCH_RECORDER_FOLDER/settings"'
    script = f'#!/bin/sh\necho cupti libcuda.so.1 >> {settings}\nLD_LIBRARY_PATH=$PWD exec {command} "$1"\n'
    project.write("app", script).chmod(0o755)
    return project


@pytest.fixture
def project(captured, tmp_path):
    return Project(shutil.copytree(captured.root, tmp_path / "copy"))


def record(project, statements, *options, status=0):
    warnings = project.passsearch("record", *options, "--", "./app", statements, status=status).stderr
    return [recording for found in project.inventory.recordings.values() for recording in found.values()], warnings


def first_recipe(project):
    """The one that a search starts from, built; and the kernel's summary."""
    (target,) = find_targets(project.inventory, None)
    with contextlib.closing(Builder(project.workspace, [target.kernel], (), 1)) as builder:
        key = target.kernel.identity.key
        traits = builder.traits(key, target.samples[0].recording.launch)
        recipe = next(Space(target, traits, plain_recipes(target, traits)[:1]).starts())
        return builder.build(key, recipe.replace(scalars=(), grid=None), 60, in_whole_unit=False), traits.summary


def test_a_launch_in_an_arena_saves_what_it_reaches(project, sandbox):
    (recording,), _ = record(project, ARENA + "launch('adds', y, x, 1000, 8000)")
    starts = [recording.launch.integer((index, 0)) + 32_000 for index in range(2)]
    assert [(b.address, b.size, bool(b.after)) for b in recording.buffers] == [
        (starts[0], 4000, True),
        (starts[1], 4000, False),
    ]
    assert memory_store(project.workspace).get(recording.buffers[0].after[0]) == np.full(1000, 3, "f").tobytes()
    built, summary = first_recipe(project)
    assert built.recipe.no_alias and refusal(built.guard, recording) == ""
    assert [run.count for b in recording.buffers for run in float_runs(recording, summary, b, False)] == [1000, 1000]
    kernel, store = project.kernel("adds"), memory_store(project.workspace)
    program = host_program(KernelCompiler(UnitCode.load(project.workspace, kernel.capture), kernel.code), None, sandbox)
    with contextlib.closing(CpuExecutor(store)) as cpu:
        assert cpu.run(program, recording).written == {0: store.get(recording.buffers[0].after[0])}


def test_parts_that_overlap_are_one_buffer_and_take_no_variant(project):
    (recording,), _ = record(project, ARENA + "launch('adds', x + 400, x, 1000)")
    assert [(buffer.size, buffer.arguments) for buffer in recording.buffers] == [(4400, ((1, 0), (0, 0)))]
    assert refusal(first_recipe(project)[0].guard, recording) == Reason.OVERLAP


def test_a_gather_in_an_arena_saves_what_its_probe_finds_and_is_guarded_as_the_whole(project):
    probed = "probe_finds((y, y + 4000), (x, x + 4000));"
    (recording,), _ = record(project, ARENA + probed + "launch('gathers', y, x, 1000)")
    assert [(b.address, b.size, b.arguments, bool(b.after)) for b in recording.buffers] == [
        (recording.launch.integer((index, 0)), 4000, ((index, 0),), not index) for index in range(2)
    ]
    assert refusal(first_recipe(project)[0].guard, recording) == Reason.OVERLAP


def test_a_pointer_with_no_extent_needs_its_whole_arena_if_the_probe_gives_up(project):
    assert "raise --max-size" in record(project, ARENA + "launch('gathers', y, x, 1000)", status=1)[1]
    (recording,), _ = record(project, ARENA + "launch('gathers', y, allocate(4096), 1000)")
    assert [buffer.size for buffer in recording.buffers] == [4000, 4096]


@pytest.mark.parametrize(("attribute", "nanoseconds"), [(0, 1000), (PROGRAMMATIC, 1000), (PRIORITY, 1900)])
def test_a_kernels_time_begins_when_the_one_before_it_in_its_stream_ends(project, attribute, nanoseconds):
    launches = f"launch('adds', y, x, 16); launch('adds', y, x, 4096, 0, {attribute})"
    record(project, "y, x = allocate(1 << 16), allocate(1 << 16);" + launches)
    assert [row.nanoseconds for row in project.inventory.profiles[0].rows] == [1000, nanoseconds]


def test_attributes_are_told_apart_and_those_that_no_variant_takes_are_named(project):
    launches = "; ".join(
        f"launch('adds', y, x, {4**n * 16}, 0, {a})"
        for n, a in enumerate((0, 0, PRIORITY, PROGRAMMATIC, EVENT, COOPERATIVE))
        if n
    )
    found, warnings = record(project, "y, x = allocate(1 << 16), allocate(1 << 16);" + launches, "--launches", "9")
    flags = sorted((r.ordinal, r.launch.programmatic, r.launch.extended, r.launch.cooperative) for r in found)
    assert [[int(flag) for flag in row[1:]] for row in flags] == [[0, 0, 0], [0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert all(
        f"launches of adds: {reason}" in " ".join(warnings.split()) for reason in (Reason.ATTRIBUTE, Reason.COOPERATIVE)
    )


@pytest.mark.parametrize(
    ("starts", "saved"),
    [
        ([0] * 9 + [5] * 9, [1, 3, 10]),
        (range(18), [1, 3]),
        ([0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4], [1, 3, 4, 6, 8]),
    ],
)
def test_a_launch_that_begins_a_phase_is_saved_but_not_each_step_of_a_counter(project, starts, saved):
    launches = "; ".join(f"launch('adds', y, x, 200, {start})" for start in starts)
    found, _ = record(project, APART + launches, "--launches", "9")
    assert sorted(recording.ordinal for recording in found) == saved


def test_each_block_shape_has_its_own_recordings_up_to_a_limit(project):
    launches = "[launch('adds', y, x, 200, block=32 * warps) for _ in range(30) for warps in range(1, 11)]"
    found, _ = record(project, APART + launches, "--launches", "2")
    assert Counter(recording.launch.block[0] for recording in found) == {32 * warps: 2 for warps in range(1, 9)}


def test_a_fact_that_only_launches_which_were_not_saved_break_is_known_to_be_unsteady(project):
    found, _ = record(project, APART + "[launch('adds', y, x, n, 8) for n in (200, 196, 200, 132)]")
    assert {recording.launch.integer((2, 0), 4) for recording in found} == {200}
    (target,) = find_targets(project.inventory, None)
    expected = {
        "scalar:parameter=2,size=4,value=200": False,
        "scalar:parameter=3,size=4,value=8": True,
        "range:parameter=2,size=4,least=1,greatest=999,multiple=8": False,
        "range:parameter=2,size=4,least=1,greatest=999,multiple=4": True,
        "grid:x=4": False,
        "reshape:x=32": True,
        "coarsen:x=2": False,
    }
    recipes = {step: recipe_of("llvm", map(parse_step, ("block:x=64", step))) for step in expected}
    assert {step: is_steady(recipe, target) for step, recipe in recipes.items()} == expected


@pytest.mark.parametrize(
    ("device", "own", "carveout", "recorded"), [(0, 0, -1, 0), (2, 0, -1, 2), (2, 1, -1, 1), (0, 0, 25, 0)]
)
def test_the_preference_for_cache_or_shared_memory_is_recorded(project, device, own, carveout, recorded):
    prefer = f"driver.mock_prefer(kernel('adds'), {device}, {own}, {carveout});"
    (found,), _ = record(project, APART + prefer + "launch('adds', y, x, 200)")
    assert (found.launch.cache_config, found.launch.carveout) == (recorded, carveout)


GRAPH = APART + "graph = captured('adds', y, x, 200); run(graph);"


def test_a_kernel_that_runs_only_in_a_graph_is_recorded_and_needs_the_promise(project):
    found, warnings = record(project, GRAPH + "run(graph); captured('adds', y, x, 201, into=graph); run(graph)")
    assert sorted((r.ordinal, r.launch.integer((2, 0), 4)) for r in found) == [(1, 200), (3, 201)]
    assert all(r.launch.in_graph and r.writes_memory and len(r.buffers) == 2 for r in found)
    assert project.inventory.profiles[0].rows[0].launches == 3 and "unedited-graphs" in warnings
    assert refusal(first_recipe(project)[0].guard, found[0]) == Reason.GRAPH
    project.write("passsearch.toml", "[promises]\nunedited-graphs = true\n")
    assert refusal(first_recipe(project)[0].guard, found[0]) == "" and record(project, GRAPH)[1] == ""


def test_an_inherited_recipe_rests_on_just_the_promises_that_are_in_force(project):
    record(project, GRAPH)
    (target,) = find_targets(project.inventory, None)
    with contextlib.closing(Builder(project.workspace, [target.kernel], (), 1)) as builder:
        traits = builder.traits(target.kernel.identity.key, target.samples[0].recording.launch)
    plain = [Recipe(route="llvm", no_alias=True), Recipe(route="vendor")]
    promised = as_promised(plain, replace(target, promises=Promises(True, True)), traits)
    assert [[step.name for step in r.steps] for r in promised] == [["restrict", "unedited-graphs"], ["unedited-graphs"]]
    assert as_promised(promised, target, traits) == plain


def test_an_edited_node_voids_the_promise(project):
    project.write("passsearch.toml", "[promises]\nunedited-graphs = true\n")
    (recording,), warnings = record(project, GRAPH + "edit(graph); run(graph); run(graph)")
    assert "unedited-graphs is refused" in warnings
    assert refusal(first_recipe(project)[0].guard, recording) == Reason.GRAPH


def test_restrict_serves_a_gather_in_a_pool_until_a_recording_shows_it_false(project):
    pool = "y = allocate(4096); x = y + 2048;"
    (recording,), _ = record(project, pool + "launch('gathers', y, x, 200)")
    assert refusal(first_recipe(project)[0].guard, recording) == Reason.OVERLAP
    project.write("passsearch.toml", "[promises]\nrestrict = ['gathers', 'misspelt']\n")
    assert refusal(first_recipe(project)[0].guard, recording) == ""
    _, warnings = record(project, pool + "launch('gathers', y, y, 100)")
    assert "restrict is refused for gathers" in warnings and "'misspelt' matches no" in warnings
    assert not first_recipe(project)[0].guard.is_promised


def test_a_texture_over_device_memory_is_saved_and_perturbed_with_its_part(project):
    (recording,), _ = record(project, ARENA + "launch('fetches', y, x, 32, texture_kind=2)")
    (texture,), summary = recording.textures, first_recipe(project)[1]
    assert [buffer.size for buffer in recording.buffers] == [128, 128] and texture.slot == (1, 0)
    assert [run.count for run in float_runs(recording, summary, recording.buffers[1], False)] == [32]
    memory, sampler = resource_of(texture, None).res.linear, sampler_of(texture)
    assert (int(memory.devPtr), memory.sizeInBytes, memory.format.name) == (
        recording.buffers[1].address,
        128,
        "CU_AD_FORMAT_FLOAT",
    )
    assert sampler.filterMode.name.endswith("LINEAR") and list(sampler.borderColor) == [0, 0, 0, 2]


def test_an_array_is_saved_with_its_texture_and_a_mipmap_is_named(project):
    assert "mipmapped" in record(project, APART + "launch('fetches', y, x, 32, texture_kind=1)", status=1)[1]
    (recording,), _ = record(project, APART + "launch('fetches', y, x, 32, texture_kind=0)")
    (texture,) = recording.textures
    assert list(map(memory_store(project.workspace).get, texture.contents)) == [np.full(32, 2, "f").tobytes()]
    shape, copy = shape_of(texture), upload_of(texture, 4096, 8192)
    assert (shape.Width, shape.Height, shape.Depth, copy.WidthInBytes, copy.Height, copy.Depth) == (8, 4, 0, 32, 4, 1)
    assert int(resource_of(texture, 8192).res.array.hArray) == int(copy.dstArray) == 8192 and copy.srcHost == 4096

"""Facts about booleans, null pointers and floats, and the steps about shared memory's size."""

from dataclasses import replace

import numpy as np
import pytest

from passsearch.errors import DeclinedError, PassSearchError, UsageError
from passsearch.evaluate.checker import Checker
from passsearch.evaluate.cpu_replay import CpuReplay
from passsearch.guard.admission import refusal
from passsearch.replay.executor import Case
from passsearch.transforms.facts.switches import Flag
from passsearch.transforms.layout import Layout
from passsearch.transforms.registry import parse_step, transform_of
from passsearch.transforms.restructure.jam import Jam
from tests.emulate.bench import Call, spread
from tests.transforms.restructured import offers_of, recipe_for


def optional(has_bias=False, negates=True, beta=0.0, scale=3.0):
    out, a, bias = (spread(64, np.float32, seed) for seed in range(3))
    return Call((out, a, bias if has_bias else np.uint64(0), np.bool_(negates), np.float32(beta), np.float32(scale)))


def compiled(bench, name, call, steps):
    return bench.kernel(name).compile(recipe_for(call, steps, facts=""), bench.sandbox)


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
@pytest.mark.parametrize("call", [optional(), optional(True, False, 0.5, 7.0), optional(beta=-0.0, scale=0.0)])
def test_the_switches_that_a_launch_suggests_keep_its_bits(restructured, compiler, call):
    bench = restructured(compiler)
    (steps,) = offers_of(Flag, bench, "optional", call)
    assert [step.name for step in steps] == ["null", "flag", "float", "float"]
    text = " ".join(map(str, steps))
    assert bench.written("optional", call, recipe_for(call, text, "")) == bench.written(
        "optional", call, recipe_for(call, "", "")
    )
    assert not refusal(compiled(bench, "optional", call, text).guard, bench.recording(call))


@pytest.mark.parametrize(
    ("step", "other"),
    [
        ("null:parameter=2", optional(has_bias=True)),
        ("flag:parameter=3,value=true", optional(negates=False)),
        ("float:parameter=4,size=4,value=0", optional(beta=-0.0)),
    ],
)
def test_a_switch_takes_out_a_test_and_refuses_other_launches(restructured, step, other):
    bench = restructured()
    plain, switched = (compiled(bench, "optional", optional(), steps) for steps in ("", step))
    assert switched.fragment.text.count("ld.param") < plain.fragment.text.count("ld.param")
    assert not refusal(switched.guard, bench.recording(optional()))
    assert refusal(switched.guard, bench.recording(other))


@pytest.mark.parametrize(("scale", "status"), [(3, "ok"), (5, "wrong")])
def test_a_fixed_float_is_checked_on_perturbed_inputs_with_its_value_kept(restructured, scale, status):
    bench, call = restructured(), optional()
    recipe = recipe_for(call, f"float:parameter=5,size=4,value={scale}", "")
    plain = bench.program("optional", recipe_for(call, "", ""))
    checker = Checker(CpuReplay(plain, bench.executor, bench.store, 0.0), 0.0)
    perturbed = checker.perturbed(Case("", bench.recording(call), bench.kernel("optional").summary(bench.sandbox)))
    program, guard = bench.program("optional", recipe), bench.kernel("optional").compile(recipe, bench.sandbox).guard
    assert checker.check(program, perturbed).status == "wrong"
    assert checker.check(program, perturbed, guard=guard).status == status


@pytest.mark.parametrize(
    "step", ["null:parameter=3", "flag:parameter=0,value=true", "float:parameter=4,size=8,value=1"]
)
def test_a_switch_on_another_kind_of_argument_is_declined(restructured, step):
    with pytest.raises(DeclinedError, match="could mean"):
        compiled(restructured(), "optional", optional(), step)


@pytest.mark.parametrize("value", ["1e-40", "1e39"])
def test_a_float_must_be_ordinary(value):
    with pytest.raises(UsageError, match="not denormal"):
        parse_step(f"float:parameter=4,size=4,value={value}")


@pytest.mark.parametrize("facts", ["", "no-alias grid:x=2,y=2"])
def test_dynamic_shared_memory_takes_a_layout(restructured, facts):
    bench, (out, a) = restructured(), (spread(64 * 64, np.float32, seed) for seed in range(2))
    call = Call((out, a, a, np.int32(64)), (2, 2, 1), (32, 32, 1), shared_bytes=4096)
    steps = offers_of(Layout, bench, "turned", call)[0]
    assert [step.name for step in steps] == ["static-shared", "layout"]
    recipe = recipe_for(call, "", facts, more=map(transform_of, steps))
    assert bench.written("turned", call, recipe) == bench.written("turned", call)
    guard = bench.kernel("turned").compile(recipe, bench.sandbox).guard
    assert refusal(guard, bench.recording(Call(call.arguments, call.grid, call.block, shared_bytes=8192)))


def test_a_jam_makes_dynamic_shared_memory_static_and_can_then_join_blocks(restructured):
    bench, (out, a) = restructured(), (spread(96 * 96, np.float32, seed) for seed in range(2))
    call = Call((out, a, a, np.int32(96)), (3, 3, 1), (32, 32, 1), shared_bytes=4096)
    offers = offers_of(Jam, bench, "turned", replace(call, grid=(128, 128, 1)))
    solved = next(steps for steps in offers if [step.name for step in steps] == ["static-shared", "jam", "layout"])
    joined = recipe_for(call, "static-shared:size=4096 jam:y=2,block=32x32x1", "")
    for recipe in (recipe_for(call, "", "", more=map(transform_of, solved)), joined):
        assert bench.written("turned", call, recipe) == bench.written("turned", call)


def test_spills_go_to_shared_memory_only_where_it_has_a_fixed_size(restructured):
    call = optional()
    assert "enable_smem_spilling" in compiled(restructured(), "optional", call, "spill-to-shared").fragment.text
    with pytest.raises(DeclinedError, match="dynamic shared memory"):
        compiled(restructured(), "optional", call, "retile:x=48 spill-to-shared")


SPILLED = """
__device__ __noinline__ int look_up(int i) { extern __shared__ int table[]; return table[i]; }
__global__ void direct(int* y) { extern __shared__ int table[]; *y = table[*y]; }
__global__ void indirect(int* y) { *y = look_up(*y); }
__global__ void leaf(int* y) { *y = 1; }
"""


@pytest.mark.parametrize("route", ["llvm", "vendor"])
def test_spills_that_ptxas_would_refuse_are_declined(project, route):
    step = {"name": "spill-to-shared"}
    fields = {"route": route, "block": (64, 1, 1), "steps": [step], **({"passes": ""} if route == "vendor" else {})}
    project.capture("-c", project.write("k.cu", SPILLED))
    project.pin("leaf", **fields)
    for name in ("^direct", "indirect"):
        with pytest.raises(PassSearchError, match="does not spill to shared memory beside dynamic"):
            project.pin(name, **fields)
    project.capture("-c", "-rdc=true", "k.cu")
    with pytest.raises(PassSearchError, match="compiled whole"):
        project.pin("leaf", **fields)


@pytest.mark.parametrize("threads", [16, 48])
def test_spills_go_to_shared_memory_only_from_whole_warps(restructured, threads):
    with pytest.raises(DeclinedError, match="whole warps"):
        compiled(restructured(), "optional", optional(), f"reshape:x={threads} spill-to-shared")

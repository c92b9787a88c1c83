import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from passsearch.compile.mlir.lowering import lower_file
from passsearch.errors import CompileError, DeclinedError, UsageError
from passsearch.formats.options.tiling import Axes, stock_launch
from passsearch.guard.admission import refusal
from passsearch.nvidia.assemble import Assembler
from passsearch.transforms.registry import parse_step
from tests.emulate.bench import Call, address, recipe, spread
from tests.project import PROGRAMS

SHAPES = {
    "product": [(37, 44), (37, 21), (21, 44)],
    "layer": [(19, 35), (19, 40), (35, 40)],
    "convolution": [(2, 5, 7, 10), (2, 3, 9, 12), (5, 3, 3, 3)],
    "strided": [(1, 5, 6, 6), (1, 12, 14, 3), (3, 2, 3, 6)],
    "softmax": [(21, 52), (21, 52), (21,), (21,)],
    "chain": [(11, 6), (11, 9), (11, 5), (5, 9), (9, 6)],
    "digests": [(45,), (45,), (13, 45)],
}


def extents(linalg, name):
    return linalg.unit.lowerings.kernels[name].extents


def call(linalg, name):
    dtype = {"chain": np.float64, "digests": np.int32}.get(name, np.float32)
    arrays = [spread(shape, dtype, seed) for seed, shape in enumerate(SHAPES[name])]
    launch = stock_launch(extents(linalg, name))
    return Call((*arrays, *[np.float32(0.5)] * (name == "layer")), launch.grid, launch.block)


def tiled(linalg, name, options, *behind, has_facts=True):
    first = [f"tile-linalg:extents={'x'.join(map(str, extents(linalg, name)))},{options}"] if options else []
    launch = stock_launch(extents(linalg, name))
    facts = {"no_alias": True, "aligned": True, "block": launch.block, "grid": launch.grid} if has_facts else {}
    return recipe(steps=[parse_step(step).stored for step in (*first, *behind)], **facts)


def compiled(linalg, name, tuned):
    return linalg.kernel(name).compile(tuned, linalg.sandbox)


def test_the_plain_build_sums_in_the_order_of_the_loops(linalg):
    c, a, b = call(linalg, "product").arguments
    for k in range(21):
        c = c + np.outer(a[:, k], b[k])
    assert np.array_equal(linalg.output("product", call(linalg, "product")), c)

    out, image, weights = call(linalg, "convolution").arguments
    windows = sliding_window_view(image, (3, 3), (2, 3))
    for channel, i, j in np.ndindex(3, 3, 3):
        out = out + windows[:, None, channel, :, :, i, j] * weights[None, :, channel, i, j, None, None]
    assert np.array_equal(linalg.output("convolution", call(linalg, "convolution")), out)

    powers = np.exp(call(linalg, "softmax").arguments[1].astype(np.float64))
    shares = powers / powers.sum(1, keepdims=True)
    assert np.allclose(linalg.output("softmax", call(linalg, "softmax")), shares, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("name", "options", "behind"),
    [
        ("product", "tile=16x32,each=4x4,depth=8", ""),
        ("product", "tile=6x9,each=2x3,depth=5,helpers=3", ""),
        ("product", "tile=64x64,each=2x8,depth=32,vectors=false", ""),
        ("product", "tile=16x32,each=1x1,depth=8", "jam:x=2,y=4"),
        ("product", "tile=16x32,each=2x4", "stage"),
        ("product", "", "jam:x=2,y=4,block=16x4x1 stage"),
        ("layer", "tile=8x16,each=2x4,depth=16", ""),
        ("convolution", "tile=1x4x4x8,each=1x2x1x4,depth=2", ""),
        ("convolution", "tile=2x2x3x4,each=2x1x3x2", ""),
        ("strided", "tile=1x4x4x4,each=1x2x1x4,depth=2", ""),
        ("softmax", "tile=8,each=1,depth=16,helpers=8", ""),
        ("softmax", "tile=8,each=2,helpers=5", ""),
        ("chain", "tile=4,each=1,helpers=8", ""),
        ("digests", "tile=32,each=4,depth=4,helpers=2", ""),
    ],
)
def test_a_tiling_changes_no_bit_at_sizes_that_it_does_not_divide(linalg, name, options, behind):
    tuned, launch = tiled(linalg, name, options, *behind.split()), call(linalg, name)
    assert linalg.written(name, launch, tuned) == linalg.written(name, launch)
    variant = compiled(linalg, name, tuned)
    assert not refusal(variant.guard, linalg.recording(launch))
    assert (".shared" in variant.fragment.text) == ("depth" in options or "stage" in behind)
    assembler = Assembler.of(linalg.project.workspace, linalg.capture)
    assert variant.fragment.symbol.encode() in assembler.assemble(
        f"{linalg.unit.ptx_text}\n{variant.fragment.text}", 60
    )


def test_the_rest_of_a_sum_is_not_padded_with_zeros(linalg):
    launch = call(linalg, "layer")
    c, a, b, _ = launch.arguments
    a[0, 0], a[1, 39], b[2, 39] = np.nan, np.inf, 1e-42
    tuned = tiled(linalg, "layer", "tile=8x16,each=2x4,depth=16")
    assert linalg.written("layer", launch, tuned) == linalg.written("layer", launch)

    launch = call(linalg, "product")
    c, a, b = launch.arguments
    c[1:], a[1:] = -0.0, -0.0
    assert np.signbit(
        linalg.output("product", launch, tiled(linalg, "product", "tile=16x32,each=4x4,depth=8"))[1:]
    ).all()


def test_vectors_move_16_bytes_and_sums_stay_in_registers(linalg):
    ptx = compiled(linalg, "product", tiled(linalg, "product", "tile=16x32,each=4x4,depth=8")).fragment.text
    for access in (r"ld\.global(\.nc)?", r"st\.global", r"ld\.shared", r"st\.shared"):
        assert re.search(rf"{access}\.(v4\.[bf]32|v2\.b64)", ptx)
    assert ".local" not in ptx


def test_the_guard_wants_the_launcher_s_launch_and_memrefs_apart_even_with_no_facts(linalg):
    tuned, launch = tiled(linalg, "product", "tile=16x32,each=4x4,depth=8", has_facts=False), call(linalg, "product")
    guard, recording = compiled(linalg, "product", tuned).guard, linalg.recording(launch)
    assert not refusal(guard, recording)
    assert linalg.written("product", launch, tuned) == linalg.written("product", launch)
    in_place = (np.uint64(address(index)).tobytes().hex() for index in (0, 1, 0))
    for change in ({"grid": (1, 1, 1)}, {"block": (32, 4, 1)}, {"arguments": tuple(in_place)}):
        assert refusal(guard, recording.replace(launch=recording.launch.replace(**change)))


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ("tile-linalg:extents=32x44,tile=8x8,each=1x1", "its extents are 37x44"),
        ("tile-linalg:extents=37x44,tile=512x128,each=8x8,depth=21", "bytes of shared memory"),
        ("tile-linalg:extents=37x44,tile=8x8,each=1x1 block:x=32,y=8 reshape:x=32,y=8", "do not go before it"),
        ("tile-linalg:extents=37x44,tile=8x8,each=1x1 mlir:pipeline=cse", "do not go before it"),
        ("tile-linalg:extents=37x44,tile=8x8,each=1x1 block:x=64", "blocks of 32x8x1"),
    ],
)
def test_a_tiling_that_does_not_fit_is_declined(linalg, steps, reason):
    with pytest.raises(DeclinedError, match=reason):
        compiled(linalg, "product", tiled(linalg, "product", "", *steps.split(), has_facts=False))


def test_only_a_linalg_kernel_is_tiled(loops):
    step = parse_step("tile-linalg:extents=32,tile=32,each=1")
    with pytest.raises(DeclinedError, match="written in linalg"):
        compiled(loops, "product", recipe(steps=[step.stored]))


@pytest.mark.parametrize(
    "options", ["tile=8,each=1x1", "tile=8x8,each=3x1", "tile=64x64,each=1x1", "tile=8x8,each=1x%it"]
)
def test_only_numbers_that_make_a_launch_enter_a_script(options):
    with pytest.raises(UsageError, match="not valid"):
        parse_step(f"tile-linalg:extents=37x44,{options}")


def test_extents_beyond_the_limits_of_y_and_z_all_go_along_x():
    assert Axes.of((3, 4, 5, 6)).sizes((3, 4, 5, 6)) == (6, 5, 12)
    assert stock_launch((1 << 20, 4)).grid == (1 << 15, 1, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ins(%c, %e : memref<11x9xf64>, memref<9x6xf64>) outs(%d : memref<11x6xf64>)",
         "ins(%d, %s : memref<11x6xf64>, memref<6x6xf64>) outs(%d : memref<11x6xf64>)", "takes one memref twice"),
        ("ins(%c, %e : memref<11x9xf64>, memref<9x6xf64>) outs(%d : memref<11x6xf64>)",
         "ins(%b, %e : memref<5x9xf64>, memref<9x6xf64>) outs(%t : memref<5x6xf64>)", "share no parallel dimension"),
        ("-> (j, k)>", "-> (j, 39 - k)>", "sum of dimensions with positive factors"),
        ("  linalg.fill ins(%start", "  gpu.barrier\n  linalg.fill ins(%start", "has a gpu.barrier"),
    ],
)  # fmt: skip
def test_a_function_whose_threads_would_meet_gets_one_clear_error(tmp_path, sandbox, old, new, message):
    source = (
        (PROGRAMS / "linalg.mlir").read_text().replace("@chain(", "@chain(%s: memref<6x6xf64>, %t: memref<5x6xf64>, ")
    )
    source = source.replace(old, new)
    (tmp_path / "bad.mlir").write_text(source)
    with pytest.raises(CompileError, match=message):
        lower_file(tmp_path / "bad.mlir", sandbox)

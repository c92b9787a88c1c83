"""Times the three operations in autotuned Triton, in fp32 without TF32. It needs PyTorch, and prints JSON."""

# mypy: allow-untyped-decorators
import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing

_TILES = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=3)
    for (rows, columns), depth, warps in itertools.product(
        ((32, 128), (64, 64), (64, 128), (64, 256), (128, 64), (128, 128)), (16, 32), (4, 8)
    )
]
_ROWS = [triton.Config({"ROWS": rows}, num_warps=warps) for rows, warps in itertools.product((1, 2, 4), (1, 2, 4, 8))]
# A launch, the tensor that it fills, and what that must hold.
_Case = tuple[Callable[[], Any], Any, Any]


@triton.autotune(_TILES, key=[])
@triton.jit
def _product(
    c: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SIZE, DEPTH):
        turns = start + tl.arange(0, DEPTH)
        left, right = tl.load(a + rows * SIZE + turns[None, :]), tl.load(b + turns[:, None] * SIZE + columns)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + rows * SIZE + columns, total)


@triton.autotune([config for config in _TILES if config.kwargs["ROWS"] <= 64], key=[])
@triton.jit
def _convolution(
    out: tl.tensor,
    images: tl.tensor,
    weights: tl.tensor,
    CHANNELS: tl.constexpr,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A product of the filters with the images' windows. There are as many filters as channels."""
    filters = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    pixels = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    image, place = pixels // (SIZE * SIZE), pixels % (SIZE * SIZE)
    corners = (image * CHANNELS * (SIZE + 2) + place // SIZE) * (SIZE + 2) + place % SIZE
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, 9 * CHANNELS, DEPTH):
        turns = start + tl.arange(0, DEPTH)
        offsets = (turns // 9 * (SIZE + 2) + turns % 9 // 3) * (SIZE + 2) + turns % 3
        left = tl.load(weights + filters * 9 * CHANNELS + turns[None, :])
        total = tl.dot(left, tl.load(images + offsets[:, None] + corners), total, input_precision="ieee")
    tl.store(out + (image * CHANNELS + filters) * SIZE * SIZE + place, total)


@triton.autotune(_ROWS, key=[])
@triton.jit
def _softmax(
    out: tl.tensor, table: tl.tensor, peaks: tl.tensor, sums: tl.tensor, COLUMNS: tl.constexpr, ROWS: tl.constexpr
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    places = rows[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    values = tl.load(table + places)
    peak = tl.max(values, 1)
    powers = tl.exp(values - peak[:, None])
    total = tl.sum(powers, 1)
    tl.store(out + places, powers / total[:, None])
    tl.store(peaks + rows, peak)
    tl.store(sums + rows, total)


def product(size: int = 2048) -> _Case:
    c, a, b = (torch.rand(size, size) for _ in range(3))
    launch = _product[lambda tile: (size // tile["COLUMNS"], size // tile["ROWS"])]
    return lambda: launch(c, a, b, size), c, a.double() @ b.double()


def convolution(count: int = 16, channels: int = 64, size: int = 56) -> _Case:
    out, images = torch.empty(count, channels, size, size), torch.rand(count, channels, size + 2, size + 2)
    weights = 2 * torch.rand(channels, channels, 3, 3) - 1
    launch = _convolution[lambda tile: (count * size * size // tile["COLUMNS"], channels // tile["ROWS"])]
    return lambda: launch(out, images, weights, channels, size), out, torch.conv2d(images.double(), weights.double())


def softmax(rows: int = 8192, columns: int = 1024) -> _Case:
    out, table = torch.empty(rows, columns), 8 * torch.rand(rows, columns) - 4
    peaks, sums = torch.empty(rows), torch.empty(rows)
    launch = _softmax[lambda tile: (rows // tile["ROWS"],)]
    return lambda: launch(out, table, peaks, sums, columns), out, table.double().softmax(1)


def measure(name: str) -> dict[str, Any]:
    cases: dict[str, tuple[Callable[[], _Case], Any]] = {
        "product": (product, _product),
        "convolution": (convolution, _convolution),
        "softmax": (softmax, _softmax),
    }
    case, kernel = cases[name]
    launch, result, expected = case()
    launch()
    torch.testing.assert_close(result.double(), expected, rtol=0, atol=1e-4 * expected.abs().max().item())
    milliseconds = triton.testing.do_bench_cudagraph(launch, return_mode="median")
    return {
        "microseconds": round(1000 * milliseconds, 2),
        "best": str(kernel.best_config),
        "version": triton.__version__,
    }


if __name__ == "__main__":
    torch.set_default_device("cuda")
    print(json.dumps({name: measure(name) for name in sys.argv[1:]}))

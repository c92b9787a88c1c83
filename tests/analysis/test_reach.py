"""Extents hold every byte that a launch touches, and no more where its indices are plain."""

import itertools
import math
import operator
import random
import struct
from importlib.resources import files

import numpy as np
import pytest

from passsearch.analysis.accesses import Trace
from passsearch.analysis.reach.extents import access_extents
from passsearch.analysis.reach.formulas import from_text
from passsearch.analysis.reach.intervals import OPERATIONS, whole
from passsearch.emulate.results import Warp
from passsearch.formats.recording import Launch
from tests.emulate.bench import Call, address, benches_by_compiler
from tests.project import PROGRAMS
from tests.recordings import word

NAMES = [
    line[7 : line.index(")")] for line in (PROGRAMS / "reaching.cu").read_text().splitlines() if line[:6] == "KERNEL"
]
# Those whose extents are wider than what they touch, or absent.
LOOSE = {
    "y": {"gathers", "doubles", "wraps", "overshoots", "chooses", "leaves_early"},
    "x": {"wraps", "shifts", "overshoots"},
}
MIDDLE = 1 << 14


@pytest.fixture(scope="module", params=["nvcc", "clang"])
def bench(request, tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "reaching.cu") as captured:
        yield captured(request.param)


def recording(bench, m, n, blocks):
    """Both pointers lie in the middle of their arrays."""
    arrays = np.zeros(MIDDLE // 2, np.int32), np.arange(MIDDLE // 2, dtype=np.int32) % 8
    made = bench.recording(Call((*arrays, np.int32(m), np.int32(n)), (blocks, 1, 1), (32, 1, 1)))
    pointers = [word(address(index) + MIDDLE, 8) for index in range(2)]
    return made.replace(launch=made.launch.replace(arguments=(*pointers, *made.launch.arguments[2:])))


def touched(bench, name, made):
    warps = [Warp(block) for block in range(made.launch.grid[0])]
    traces = bench.executor.run(bench.program(name, traces=True), made, warps=warps).traces
    spans = [(int(at), int(at) + a.width) for t in traces for a in t.accesses for at in a.addresses[a.active]]
    for buffer in made.buffers:
        own = [
            end - buffer.address - MIDDLE for span in spans if buffer.address <= span[0] < buffer.end for end in span
        ]
        yield own and (min(own), max(own))


def test_a_copy_reaches_as_far_as_its_length(bench):
    extents = access_extents(Trace(*bench.kernel("clears").prepared_ir(bench.sandbox).open()))
    assert extents.at(recording(bench, 3, 20, 1).launch) == {(0, 0): (0, 92), (1, 0): (0, 80)}


def test_assembly_of_one_access_has_its_width(bench):
    extents = access_extents(Trace(*bench.kernel("adds_halves").prepared_ir(bench.sandbox).open()))
    assert extents.at(Launch(grid=(1, 1, 1), block=(32, 1, 1))) == {(0, 0): (0, 64)}


# A trace does not show copies.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "clears"])
def test_extents_follow_each_launch(bench, name):
    extents = access_extents(Trace(*bench.kernel(name).prepared_ir(bench.sandbox).open()))
    for m, n, blocks in ((3, 20, 2), (5, 8, 3), (2, 33, 1), (1, 1, 1), (0, 3, 1), (4, 0, 1)):
        made = recording(bench, m, n, blocks)
        found, is_ample = extents.at(made.launch), m > 2 and n > 2
        for index, (array, real) in enumerate(zip("yx", touched(bench, name, made), strict=True)):
            low, high = found.get((index, 0), (-math.inf, math.inf))
            assert not real or (low <= real[0] and real[1] <= high), (array, m, n)
            assert not is_ample or name in LOOSE[array] or (low, high) == real, (array, m, n)


def test_an_index_that_could_wrap_bounds_nothing_small(bench):
    extents = access_extents(Trace(*bench.kernel("rows").prepared_ir(bench.sandbox).open()))
    near, beyond = (extents.at(recording(bench, m, 1 << 16, 1 << 12).launch)[1, 0] for m in (1 << 15, (1 << 15) + 1))
    assert near == (0, 4 << 31) and beyond == (-4 << 31, 4 << 31)


@pytest.mark.parametrize("divisor", [1, 7, 64, 1000])
def test_a_division_by_a_factor_counts_only_where_the_factor_is_right(bench, divisor):
    extents = access_extents(Trace(*bench.kernel("scales_down").prepared_ir(bench.sandbox).open()))
    shift = (divisor - 1).bit_length()
    right = (((1 << shift) - divisor << 32) // divisor) + 1

    def at(factor):
        arguments = ("", "", np.uint32([factor, shift, divisor]).tobytes().hex(), word(50_000, 4))
        return extents.at(Launch(grid=(1000, 1, 1), block=(64, 1, 1), arguments=arguments))

    assert at(right) == {(0, 0): (0, 4 * (49_999 // divisor + 1)), (1, 0): (0, 4 * divisor)}
    assert at(right + (1 << 29))[1, 0][1] > 1 << 32


@pytest.mark.parametrize("divisor", [1, 7, 64, 1000])
def test_a_division_may_skip_its_product(bench, divisor):
    extents = access_extents(Trace(*bench.kernel("spares_one").prepared_ir(bench.sandbox).open()))
    shift = max((divisor - 1).bit_length() - 1, 0)
    factor = -(-(1 << 32 + shift) // divisor) % (1 << 32)
    arguments = ("", "", np.uint32([factor, shift, divisor]).tobytes().hex(), word(50_000, 4))
    found = extents.at(Launch(grid=(1000, 1, 1), block=(64, 1, 1), arguments=arguments))
    assert found[1, 0] == (0, 4 * divisor)
    assert 49_999 // divisor < found[0, 0][1] // 4 <= 63_999 // divisor + 1


def wide_divisor(value):
    shift = value.bit_length() - 1
    down, up = ((1 << 64 + shift) // value, ((1 << 64) + 1 << shift) // value) if value != 1 << shift else (0, 0)
    return struct.pack("QQII", value, up, shift, bool(up) and up == down)


@pytest.mark.parametrize("sizes", [(64, 64, 64), (7, 7, 7), (1, 3, 100), (255, 511, 30)])
def test_a_loop_over_dimensions_hides_no_index(bench, sizes):
    extents = access_extents(Trace(*bench.kernel("walks_a_box").prepared_ir(bench.sandbox).open()))
    (x, y, z), cells = sizes, math.prod(sizes)
    box = wide_divisor(x) + wide_divisor(x * y) + struct.pack("4i", 10, -5, 0, cells)
    found = extents.at(Launch(grid=(cells // 64 + 1, 1, 1), block=(64, 1, 1), arguments=("", "", box.hex())))
    assert found == {(0, 0): (-20, 4 * ((z - 1) * 1000 + y - 5)), (1, 0): (40, 4 * (10 + x))}


def test_a_high_product_holds_every_quotient_and_remainder():
    narrow = 0
    for factor, carry, shift, y, end in itertools.product(range(-16, 16), (0, 1), range(4), range(1, 16), range(16)):
        operands = (end // 2, end), (factor, factor), (carry, carry), (shift, shift)
        quotients, rests = OPERATIONS["hdiv"].apply(5, *operands), OPERATIONS["hrem"].apply(5, *operands, (y, y))
        narrow += rests != whole(5)
        for x in range(end // 2, end + 1):
            quotient = (x + carry) * (factor % 32) >> 5 + shift
            assert quotients[0] <= quotient <= quotients[1]
            assert rests[0] <= (x - quotient * y + 16) % 32 - 16 <= rests[1]
    assert narrow > 1000


BITS = 3
NUMBERS = range(whole(BITS)[0], whole(BITS)[1] + 1)
INTERVALS = list(itertools.combinations_with_replacement(NUMBERS, 2))
CONCRETE = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "mask": operator.and_, "mix": operator.or_,
    "smin": min, "smax": max, "join": lambda x, y: y,
    "sdiv": lambda x, y: int(x / y) if y else None, "srem": lambda x, y: int(math.fmod(x, y)) if y else None,
    "udiv": lambda x, y: x % 8 // (y % 8) if y else None, "urem": lambda x, y: x % 8 % (y % 8) if y else None,
    "meet": lambda x, y: x if x == y else None,
    "below": lambda x, y: x if x < y else None, "above": lambda x, y: x if x > y else None,
    "ubelow": lambda x, y: x if x % 8 < y % 8 else None, "uabove": lambda x, y: x if x % 8 > y % 8 else None,
}  # fmt: skip


@pytest.mark.parametrize("name", CONCRETE)
def test_an_operation_holds_every_result(name):
    count, apply = OPERATIONS[name]
    for x, y in itertools.product(INTERVALS, repeat=2):
        low, high = apply(BITS, *(x, y, (1, 1))[:count])
        results = (CONCRETE[name](a, b) for a in range(x[0], x[1] + 1) for b in range(y[0], y[1] + 1))
        assert all(low <= (result + 4) % 8 - 4 <= high for result in results if result is not None), (x, y)


def test_the_guard_computes_as_python_does(project):
    chance, cases = random.Random(0), []
    for name, bits, _ in itertools.product(OPERATIONS, (8, 32, 64), range(150)):
        pool = (*whole(bits), whole(bits)[1] - 3, -9, -1, 0, 0, 1, 2, 7, chance.randint(*whole(bits)), 100)
        ends = [chance.choices(pool, k=chance.choice((1, 2))) for _ in range(5)]
        cases.append((name, bits, [(min(some), max(some)) for some in ends]))
    for value, end, error in itertools.product((3, 7, 1000, 99_991), (5, 1 << 47, 1 << 48), (0, 1, -1 << 20)):
        _, factor, shift, carry = struct.unpack("qqII", wide_divisor(value))
        operands = [(0, end), *((n, n) for n in (factor + error, carry, shift, value))]
        cases += [("hdiv", 64, operands), ("hrem", 64, operands)]
    calls = "".join(
        f'if (name == "{name}") r = spans::{name}(bits, {", ".join("abcde"[:count])});'
        for name, (count, _) in OPERATIONS.items()
    )
    project.write(
        "main.cpp",
        f"#include <cstdint>\n#include <iostream>\n{(files('passsearch.guard') / 'intervals.hpp').read_text()}"
        "int main() { std::string name; int bits; Span a, b, c, d, e, r;"
        "while (std::cin >> name >> bits >> a.low >> a.high >> b.low >> b.high >> c.low >> c.high >> d.low >> d.high"
        ">> e.low >> e.high) {"
        f"{calls} std::cout << r.low << ' ' << r.high << '\\n'; }} }}",
    )
    project.write("cases", "\n".join(f"{n} {b} {' '.join(map(str, itertools.chain(*xs)))}" for n, b, xs in cases))
    project.run("c++", "-O1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "main.cpp", "-o", "app")
    printed = [tuple(map(int, line.split())) for line in project.run("sh", "-c", "./app < cases").stdout.splitlines()]
    assert printed == [OPERATIONS[n].apply(bits, *xs[: OPERATIONS[n].operands]) for n, bits, xs in cases]


@pytest.mark.parametrize(
    "text", ["add:32:0:0", "const:64:2:1", "arg:7:0:0", "grid:32:3", "system:32", "const:64:0:x", "const"]
)
def test_a_formula_that_was_edited_badly_is_refused(text):
    with pytest.raises(ValueError):
        from_text(text)

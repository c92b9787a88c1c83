"""Arrays of objects take the LLVM route, and each element's functions run in C++'s order."""

import numpy as np
import pytest

from tests.emulate.bench import Call, benches_by_compiler, recipe

SOURCE = """
#include <new>
// Each function that runs appends a digit.
__device__ unsigned long long digits;
struct Noting {
  int digit;
  __device__ Noting(int step = 1) : digit(digits % 10 + step) { digits = 10 * digits + digit; }
  __device__ Noting(const Noting& other) : digit(other.digit + 3) { digits = 10 * digits + digit; }
  __device__ ~Noting() { digits = 10 * digits + digit; }
};
struct Three { Noting members[3]; };
extern "C" __global__ void copies() {
  Three first;
  Three second = first;
}

struct Numbered {
  int own;
  __device__ Numbered() : own(++digits) {}
  __device__ ~Numbered() { digits = 3 * digits + own; }
};
extern "C" __global__ void many(int* out) {
  Numbered grid[8][5];
  out[0] = grid[7][3].own;
}
struct Plain { int own; };
extern "C" __global__ void placed(Numbered* out, int n) {
  new (out) Numbered[n];
  new (out + n) Plain[n];
}

struct View {
  float* data;
  View() = default;
  __device__ View(const View& other) : data(other.data) {}
};
struct Views { View each[2]; };
extern "C" __global__ void through_views(float* y, float* x) {
  Views given;
  given.each[0].data = y, given.each[1].data = x;
  const Views copied = given;
  copied.each[0].data[threadIdx.x] = copied.each[1].data[threadIdx.x];
}
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "k.cu", SOURCE) as captured:
        yield captured()


def written(bench, name, *arguments):
    call = Call(arguments, block=(1, 1, 1), variables=(("digits", np.zeros(1, np.uint64)),))
    *arrays, digits = bench.written(name, call, recipe()).values()
    return *(np.frombuffer(array, np.int32).tolist() for array in arrays), int.from_bytes(digits, "little")


def test_elements_are_made_and_copied_forwards_and_destroyed_backwards(bench):
    assert written(bench, "copies") == (123_456_654_321,)


def test_so_are_those_of_a_long_array(bench):
    expected = 40
    for own in range(40, 0, -1):
        expected = (3 * expected + own) % 2**64
    assert written(bench, "many", np.zeros(1, np.int32)) == ([39], expected)


def test_a_length_may_come_from_the_launch(bench):
    assert written(bench, "placed", np.zeros(7, np.int32), np.int32(3)) == ([1, 2, 3, 0, 0, 0, 0], 3)


def test_pointers_are_traced_through_a_copied_array(bench):
    guard = bench.kernel("through_views").compile(recipe(no_alias=True), bench.sandbox).guard
    assert [(pointer.parameter, pointer.written) for pointer in guard.disjoint] == [(0, True), (1, False)]

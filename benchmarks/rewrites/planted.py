"""A template and an integer kernel, each with a sound rewrite and with faulty ones. All are model-written.

Each fault gives the right results on the timed kernel's own recording.
"""

from typing import NamedTuple

# By source: its fate on the CPU executor, and words of the detail.
Faults = dict[str, tuple[str, str]]
INDEX = "  const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"

WEIGHED = "template <class T> __device__ T weighed(T x, int j) { return x * T(j + 1); }"
FOLD = f"""template <class T, int WIDTH>
#if defined(__CUDA_ARCH__)
__launch_bounds__(256)
#endif
__global__ void fold(T* y, const T* x, int rows, int columns) {{
{INDEX}"""
FOLD_LOOP = "  if (i < rows)\n    for (int j = 0; j < WIDTH; j++) y[i] += weighed(x[i * columns + j], j);\n}"
FOLD_SUM = """  if (i >= rows) return;
  T sum = y[i];
  for (int j = 0; j < WIDTH; j++) sum += weighed(x[i * columns + j], j);
  y[i] = sum;
}"""
FOLD_HEADER = f"""#pragma once
{WEIGHED}
{FOLD}{FOLD_LOOP}
"""
FIRST_UNIT = """#include "fold.cuh"
template __global__ void fold<float, 8>(float*, const float*, int, int);
template __global__ void fold<int, 3>(int*, const int*, int, int);
template __global__ void fold<short, 2>(short*, const short*, int, int);
__global__ void bystander(float* y) { *y = weighed(*y, 8 + __LINE__); }
"""
SECOND_UNIT = """#include "fold.cuh"
#ifndef __CUDA_ARCH__
#include "host_only.h"
#endif
template __global__ void fold<double, 5>(double*, const double*, int, int);
"""

TALLY = f"""__global__ void tally(unsigned* sums, const int* starts, const int* columns, const int* values,
                      const signed char* flags, int rows, int shift, unsigned seed) {{
{INDEX}  if (i >= rows) return;
"""
TERM = "(unsigned(values[j] / 4 >> shift) + 1u) ^ seed"
TALLY_LOOP = f"""  for (int j = starts[i]; j < starts[i + 1]; j++)
    if (flags[columns[j]] >= 0) sums[i] += {TERM};
}}"""
TALLY_SUM = f"""  unsigned sum = sums[i];
  for (int j = starts[i], end = starts[i + 1]; j < end; j++) {{
    if (flags[columns[j]] < 0) continue;
    sum += {TERM};
  }}
  sums[i] = sum;
}}"""


def planted(good: str, *changes: tuple[str, str, str, str]) -> Faults:
    assert all(old in good for old, *_ in changes)
    return {good.replace(old, new): (fate, words) for old, new, fate, words in changes}


def fold_faults() -> Faults:
    good = FOLD + FOLD_SUM
    faults = planted(
        good,
        ("j < WIDTH", "j < 8", "wrong", "in fold<int, 3>"),
        ("j < WIDTH", "j < (WIDTH & ~1)", "wrong", "in fold<int, 3>"),
        ("T sum", "float sum", "wrong", "in fold<int, 3> of first.cu, its output differs on scrambled inputs, with"),
        ("x[i * columns + j], j", "T(float(x[i * columns + j])), j", "wrong", "random integers"),
        ("i * columns", "i * WIDTH", "wrong", "less 3"),
        ("= y[i]", "= 0", "wrong", "scrambled"),
        ("columns + j]", "columns + WIDTH - 1 - j]", "wrong", "scrambled"),
        ("= sum;", "= sizeof(T) == 8 ? T(float(sum)) : sum;", "wrong", "in fold<double, 5> of second.cu"),
        ("  T sum", "  static_assert(sizeof(T) > 2);\n  T sum", "compile-error", "static assertion"),
        ("  T sum", "  static_assert(WIDTH != 5);\n  T sum", "compile-error", "in second.cu"),
    )
    faults[f"{WEIGHED.replace('j + 1', 'j < 8 ? j + 1 : 0')}\n{good}"] = "refused", "another kernel, bystander"
    clash = "static __device__ int taken_on_the_host(int i) { return i ^ 1; }\n"
    swapped = good.replace("= blockIdx.x * blockDim.x + threadIdx.x", "= blockIdx.x * blockDim.x + PAIR")
    faults[clash + swapped.replace("PAIR", "taken_on_the_host(threadIdx.x)")] = "compile-error", "in second.cu, nvcc"
    return faults


def tally_faults() -> Faults:
    good = TALLY + TALLY_SUM
    return planted(
        good,
        (TALLY_SUM, "  sums[i] = 24;\n}", "wrong", "random integers"),
        ("= sums[i];", "= 0;", "wrong", "argument 1"),
        ("unsigned sum", "unsigned short sum", "wrong", "random"),
        ("end = starts[i + 1]", "end = j + 8", "fault", "redrawn"),
        ("j = starts[i]", "j = 8 * i", "wrong", "redrawn"),
        ("j < end", "j != end", "fault", "shuffled"),
        ("columns[j]", "j % 64", "wrong", "redrawn"),
        ("values[j]", "values[columns[j]]", "wrong", "random"),
        ("values[j]", "short(values[j])", "wrong", "random"),
        ("values[j] / 4", "(values[j] >> 2)", "wrong", "random"),
        ("values[j]", "int(float(values[j]))", "wrong", "random"),
        ("values[j]", "max(values[j], -0x7ffffff0)", "wrong", "extreme"),
        ("< 0) continue", "< 0 || !values[j]) continue", "wrong", "extreme"),
        ("< 0) continue", "!= 0) continue", "wrong", "random"),
        ("continue", "break", "wrong", "random"),
        ("    if (flags[columns[j]] < 0) continue;\n", "", "wrong", "random"),
        (" >> shift", "", "wrong", "argument 7 as 1"),
        (" ^ seed", " | seed", "wrong", "argument 8 as 1"),
        ("  if (i >= rows) return;\n", "", "wrong", "less 3"),
        ("blockDim.x", "32", "wrong", "half the width"),
    )


class Program(NamedTuple):
    files: dict[str, str]
    kernel: str
    sound: str
    faults: Faults


_HOST = """#include <vector>
template <class T> static T* filled(int count, int first, int step = 0, int period = 1 << 30) {
  std::vector<T> host(count);
  for (int i = 0; i < count; i++) host[i] = T(first + step * (i % period));
  T* array = nullptr;
  cudaMalloc(&array, count * sizeof(T));
  cudaMemcpy(array, host.data(), count * sizeof(T), cudaMemcpyDefault);
  return array;
}
"""
_FOLDING = """template <class T, int WIDTH> static void run() {
  fold<T, WIDTH><<<2, 32>>>(filled<T>(64, 0), filled<T>(64 * 8, 1), 64, 8);
}
"""
_FIRST_MAIN = """void second();
int main() { run<float, 8>(), run<int, 3>(), second(); return cudaDeviceSynchronize(); }
"""
_TALLY_MAIN = """int main() {
  tally<<<2, 32>>>(filled<unsigned>(64, 0), filled<int>(65, 0, 8), filled<int>(64 * 8, 0, 1, 64),
                   filled<int>(64 * 8, 8), filled<signed char>(64, 0), 64, 0, 0);
  return cudaDeviceSynchronize();
}
"""


def programs() -> dict[str, Program]:
    fold = {
        "fold.cuh": FOLD_HEADER,
        "host_only.h": "int taken_on_the_host;\n",
        "first.cu": FIRST_UNIT + _HOST + _FOLDING + _FIRST_MAIN,
        "second.cu": SECOND_UNIT + _HOST + _FOLDING + "void second() { run<double, 5>(); }\n",
    }
    tally = {"tally.cu": f"{TALLY}{TALLY_LOOP}\n{_HOST}{_TALLY_MAIN}"}
    return {
        "planted_fold": Program(fold, "fold<float, 8>", FOLD + FOLD_SUM, fold_faults()),
        "planted_tally": Program(tally, "tally", TALLY + TALLY_SUM, tally_faults()),
    }

"""The families of rare_builtins.cu against nvcc's PTX, and on the CPU. tests/gpu/test_builtins.py runs them."""

import re

import numpy as np
import pytest

from passsearch.analysis.effects import Effect, all_effects
from passsearch.errors import DeclinedError
from passsearch.nvidia.assemble import Assembler
from tests.compile.builtins.integer_ptx import stored_words
from tests.emulate.bench import Call, benches, recipe, spread
from tests.project import PROGRAMS, Project

SOURCE = (PROGRAMS / "rare_builtins.cu").read_text()
PACKED = re.search(r"  ONE\(abs\).*?\n}", SOURCE, re.DOTALL)[0]
MORE = f"""
extern "C" __global__ void straight(unsigned* out, unsigned a, unsigned b) {{
#undef OUT
#define OUT(...) *out++ = (__VA_ARGS__)
{PACKED}
extern "C" __global__ void queries(unsigned* out) {{
  AXES(__clusterDim) AXES(__clusterRelativeBlockIdx) AXES(__clusterGridDimInClusters) AXES(__clusterIdx)
  OUT(__clusterRelativeBlockRank()); OUT(__clusterSizeInBlocks());
}}
extern "C" __global__ void timed(long* out) {{ *out = clock(); }}
#define INDEXED(name, ...) extern "C" __global__ void name(Pair* out) {{ \\
  out[blockIdx.x * blockDim.x + threadIdx.x].low = (__VA_ARGS__, 1); }}
INDEXED(alone, 0)
INDEXED(ranked, out->high = __clusterRelativeBlockRank())
INDEXED(waiting, __cluster_barrier_arrive(), __cluster_barrier_wait())
INDEXED(fenced, __threadfence_cluster())
INDEXED(exchanging, atomicExch(out, Pair()))
"""
THREADS = 128


@pytest.fixture(scope="module")
def bench(tmp_path_factory, sandbox):
    project = Project(tmp_path_factory.mktemp("rare"))
    project.add("testing.cuh")
    project.write("k.cu", SOURCE + MORE)
    project.capture("-c", "k.cu", "-D_FORTIFY_SOURCE=2")
    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield bench_for(project)


def both_texts(bench, name):
    """The bodies that nvcc and LLVM wrote, once ptxas has taken LLVM's."""
    fragment = bench.kernel(name).compile(recipe(), bench.sandbox).fragment
    unit = fragment.in_unit(bench.unit.ptx)
    Assembler.of(bench.project.workspace, bench.capture).assemble(unit.subset([fragment.symbol]), 60)
    return bench.unit.ptx.symbols[name].split_entry()[2], unit.symbols[fragment.symbol].split_entry()[2]


def output(bench, name, inputs):
    call = Call((np.ones((THREADS, 128), inputs.dtype), inputs), block=(THREADS, 1, 1))
    found = bench.output(name, call)
    assert bench.written(name, call, recipe(no_alias=True)) == {0: found.tobytes()}
    return found


def test_packed_functions_equal_nvccs_for_every_pair_of_bytes_in_every_lane(bench):
    pairs = np.int64(np.divmod(np.arange(1 << 16), 256))
    others = spread((4, 2, 1 << 16), np.uint32).astype(np.int64)
    in_lanes = [others[lane] & ~(0xFF << 8 * lane) | pairs << 8 * lane for lane in range(4)]
    edges = np.int64([0, 1, 0xFF, 0x100, 0x7FFE, 0x7FFF, 0x8000, 0x8001, 0xFF00, 0xFFFE, 0xFFFF])
    words = (edges[:, None] << 16 | edges).ravel()
    a, b = np.hstack([*in_lanes, pairs * 0x01010101, np.reshape(np.meshgrid(words, words), (2, -1))])
    vendor, ours = (stored_words(text, [0, a, b]) for text in both_texts(bench, "straight"))
    assert len(vendor) == 82
    assert [place // 4 for place in vendor if not np.array_equal(vendor[place], ours[place])] == []


def test_packed_functions_run_on_the_cpu(bench):
    inputs = spread((2, THREADS), np.uint32)
    inputs[1, ::4] = inputs[0, ::4]
    vendor = stored_words(both_texts(bench, "straight")[0], [0, *np.int64(inputs * np.uint32(0x9E3779B1))])
    np.testing.assert_array_equal(output(bench, "packed", inputs).T[:82], [vendor[4 * slot] for slot in range(82)])


def test_wide_atomics_exchange_and_compare_both_halves(bench):
    first = spread((2, THREADS), np.uint64)
    second, ones = np.array([first[1], first[0] + 1]), np.ones_like(first)
    expected = np.vstack([second, first, first, ones, first, ones, first, ones, second])
    np.testing.assert_array_equal(output(bench, "wide_atomics", first).T[:18], expected)


def test_the_c_librarys_functions(bench):
    inputs = spread(THREADS, np.float32)
    found, threads = output(bench, "c_library", inputs), np.arange(THREADS)[:, None]
    assert (found.view(np.uint8)[:, :16] == threads).all()
    np.testing.assert_array_equal(found[:, 4:8], np.where(np.arange(4) < threads % 4, inputs[:4], 1))
    expected = [inputs.view(np.int32) & 0xFFFF, inputs * 8, inputs * 0, inputs * np.inf]
    np.testing.assert_array_equal(found.T[8:12], expected)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("wide_atomics", r"atom\.\S+"),
        ("clusters", r"(?:barrier|fence|mapa|getctarank)\.[\w.:]+|%\w*cluster[\w.]*"),
        ("asynchronous_copies", r"cp\.async[\w.]+|(?<=\], )16,"),
        ("narrow_matrices", r"wmma\S+"),
        ("timed", r"%clock\w*"),
    ],
)
def test_the_instructions_are_nvccs(bench, name, pattern):
    # nvcc names the address space where it knows it.
    vendor, ours = (re.findall(pattern, text.replace(".global", "")) for text in both_texts(bench, name))
    assert vendor and sorted(ours) == sorted(vendor)


def test_each_query_of_a_cluster_reads_nvccs_register(bench):
    texts = both_texts(bench, "queries")
    numbers = {name: number for number, name in enumerate(re.findall(r"%n?cluster[\w.]+", texts[0]))}
    vendor, ours = (stored_words(text, [0], numbers) for text in texts)
    assert len(numbers) == 14 and ours == vendor


@pytest.mark.parametrize("name", ["ranked", "waiting", "fenced", "exchanging"])
def test_nothing_is_restructured_across_a_cluster_or_a_wide_atomic(bench, name):
    reshaped = recipe(block=(64, 1, 1), reshape=(32, 1, 1))
    assert bench.kernel("alone").compile(reshaped, bench.sandbox).guard.block == (64, 1, 1)
    module, _ = bench.kernel(name).prepared_ir(bench.sandbox).open()
    assert all_effects(module.instructions) & (Effect.UNKNOWN | Effect.ORDERED)
    with pytest.raises(DeclinedError):
        bench.kernel(name).compile(reshaped, bench.sandbox)

"""Reads of texture objects take the LLVM route as nvcc's own instructions, and the recorder is told where they are."""

import re

import pytest

from passsearch.errors import DeclinedError
from passsearch.record.textures import texture_slots
from tests.emulate.bench import benches_by_compiler, recipe

READS = {
    "tex1Dfetch": "i", "tex1D": "a", "tex2D": "a, b", "tex3D": "a, b, c", "texCubemap": "a, b, c",
    "tex1DLayered": "a, i", "tex2DLayered": "a, b, i", "texCubemapLayered": "a, b, c, i",
    "tex2DLod": "a, b, c", "tex1DLayeredLod": "a, i, c",
}  # fmt: skip
TYPES = ("float", "float4", "int2", "unsigned", "uchar4", "short", "char")
CASES = {f"read{n}": (read, TYPES[n % len(TYPES)]) for n, read in enumerate(READS)}
SOURCE = "".join(
    f'extern "C" __global__ void {name}({of}* y, cudaTextureObject_t t, float a, float b, float c, int i) '
    f"{{ *y = {read}<{of}>(t, {READS[read]}); }}\n"
    for name, (read, of) in CASES.items()
)
SOURCE += """
struct alignas(16) Pair { cudaTextureObject_t first, second; };
__constant__ cudaTextureObject_t shared;
extern "C" __global__ void in_struct(float* y, Pair p) { *y = tex1D<float>(p.first, 1) + tex1D<float>(p.second, 1); }
extern "C" __global__ void in_memory(float* y) { *y = tex1D<float>(shared, 1); }
extern "C" __global__ void either(float* y, Pair p) { *y = tex1D<float>(*y > 0 ? p.first : p.second, 1); }
"""


@pytest.fixture(scope="module")
def bench_of(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "k.cu", SOURCE) as captured:
        yield captured


def read_of(ptx):
    """The instruction, and the parameters that its operands come from."""
    parameters = dict(re.findall(r"ld\.param\S+\s+(%\w+), \[\w+_param_(\d)\]", ptx))
    ((name, operands),) = re.findall(r"(tex\.\S+)\s+\{.*?\}, (.*);", ptx)
    return name, list(dict.fromkeys(parameters[register] for register in re.findall(r"%\w+", operands)))


@pytest.mark.parametrize("name", CASES)
def test_a_read_is_the_instruction_that_nvcc_writes(bench_of, name):
    bench = bench_of("nvcc")
    assert read_of(bench.kernel(name).compile(recipe(), bench.sandbox).fragment.text) == read_of(
        bench.unit.ptx.symbols[name].text
    )


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_objects_are_found_among_the_arguments(bench_of, compiler):
    ptx = bench_of(compiler).unit.ptx
    assert [texture_slots(ptx.reached([name])) for name in ("read0", "in_struct")] == [{(1, 0)}, {(1, 0), (1, 8)}]
    for name in ("in_memory", "either"):
        with pytest.raises(DeclinedError, match="texture object"):
            texture_slots(ptx.reached([name]))

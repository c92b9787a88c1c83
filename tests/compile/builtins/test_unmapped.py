"""What is left of CUDA's builtins that closes the LLVM route. docs/limits.md names the same."""

import pytest

from passsearch.compile.prepare.builtins import define_builtins, unresolved
from passsearch.compile.unit import UnitCode
from passsearch.llvm.module import Module, Target
from tests.compile.builtins.declared import declared_functions

INCLUDES = "#include <cassert>\n#include <cuda_awbarrier_primitives.h>\n#include <cuda_pipeline_primitives.h>\n"
UNMAPPED = ["__pm0", "__pm1", "__pm2", "__pm3", "__prof_trigger", "llvm.nvvm.isspacep.grid_const"]
# Only the front end gets to see the callers, which spares most of the compiler's time.
NEVER_CALLING = (
    "static __device__ bool never() { return false; }\n__global__ void k(void** out) { if (never()) { %s } }"
)

HARDENED = """
#include <array>
#include <cassert>
#include <cstdio>
#include <cstring>

struct alignas(16) Lanes {
  float v[4];
  __device__ explicit Lanes(int4 bits) { memcpy(&v, &bits, sizeof bits); }
};

__global__ void unpack(const int4* in, float* out, int n) {
  const Lanes lanes(in[threadIdx.x]);
  const std::array<float, 2> ends = {lanes.v[0], lanes.v[3]};
  assert(n > 0);
  memset(out, 0, n);
  out[threadIdx.x] = ends[n & 1];
  if (n == 7) printf("%d\\n", n);
}
"""


def test_of_all_that_the_headers_declare_only_these_are_unmapped(project):
    functions = declared_functions(INCLUDES, "sm_90")
    assert len(functions) > 1200
    callers = {f"call{index}": function for index, function in enumerate(functions)}
    source = INCLUDES + "".join(function.caller(name) for name, function in callers.items())
    project.write("k.cu", source + NEVER_CALLING % "".join(f"out[0] = (void*){name};\n" for name in callers))
    project.capture("-c", "k.cu")
    unit = UnitCode.load(project.workspace, project.inventory.captures[0])
    module = Module(unit.bitcode, Target(unit.ptx.target, unit.ptx.version))
    module.run("function(sroa,early-cse)")
    define_builtins(module, unit.libdevice, unit.arithmetic)
    module.verify()
    assert [name for name in unresolved(module) if name != "__nvvm_reflect"] == UNMAPPED


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_hardened_and_debug_headers_leave_the_route_open(project, compiler):
    project.write("k.cu", HARDENED)
    flags = ["-std=c++17", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=3"]
    flags += ["--expt-relaxed-constexpr", "-D_GLIBCXX_DEBUG"] if compiler == "nvcc" else []
    project.capture("-c", "k.cu", *flags, compiler=compiler)
    project.pin(no_alias=True)
    project.release("-c", "k.cu", *flags, compiler=compiler)
    assert project.has_variant("k.o")

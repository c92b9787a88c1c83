import itertools
import json

import pytest

from tests.transforms.restructured import CASES, SIZES, builds_of, call_of, recipe_for

pytestmark = pytest.mark.gpu

APPLICATION = """
#include <type_traits>
#include "restructured.cu"
#include "testing.cuh"
template <class A, class B, class C>
void run(const char* name, void (*kernel)(A*, B*, C*, int), dim3 grid, dim3 block, dim3 lengths, int n) {
  auto a = filled<std::remove_const_t<A>>(lengths.x);
  auto b = filled<std::remove_const_t<B>>(lengths.y);
  auto c = filled<std::remove_const_t<C>>(lengths.z);
  kernel<<<grid, block>>>(a, b, c, n);
  print_checksum(name, a, lengths.x), print_checksum(name, b, lengths.y), print_checksum(name, c, lengths.z);
}
int main() {
%s
}
"""


def launch_of(name, n):
    call = call_of(name, n)
    shapes = ", ".join(f"dim3{extents}" for extents in (call.grid, call.block, tuple(map(len, call.arrays))))
    return f'  run("{name}", {name}, {shapes}, {n});'


def build(project, pinned, arch):
    project.add("testing.cuh")
    project.add("restructured.cu")
    project.write("app.cu", APPLICATION % "\n".join(itertools.starmap(launch_of, itertools.product(pinned, SIZES))))
    project.capture("app.cu", "-o", "plain", arch=arch)
    for name, steps in pinned.items():
        project.pin(f"^{name}$", **recipe_for(call_of(name, 1), steps).model_dump(exclude_defaults=True))
    project.release("app.cu", "-o", "tuned", arch=arch, env={"PASSSEARCH_STRICT": "1"})


@pytest.mark.parametrize("pinned", builds_of(CASES))
def test_a_new_structure_runs_at_every_size_with_the_same_output(project, gpu_arch, pinned):
    build(project, pinned, gpu_arch)
    assert project.run("./tuned").stdout == project.run("./plain").stdout
    result = json.loads(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned").stdout)
    assert [kernel["variant_launches"] for kernel in result["kernels"]] == [len(SIZES)] * len(pinned)

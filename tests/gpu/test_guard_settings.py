"""A variant follows the settings of its original, as the real runtime keeps them."""

import pytest

from tests.gpu.test_guards import variant_shares

pytestmark = pytest.mark.gpu

SETTER = (
    "cudaError_t set_attribute(const void* f, cudaFuncAttribute a, int v) { return cudaFuncSetAttribute(f, a, v); }"
)
# Linked with --wrap, it sees the guard's calls too.
SPY = """#include <cstdio>
extern "C" cudaError_t __real_cudaFuncSetCacheConfig(const void*, cudaFuncCache);
extern "C" cudaError_t __wrap_cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  std::fprintf(stderr, "%d", int(config));
  return __real_cudaFuncSetCacheConfig(function, config);
}
"""


def build(project, arch):
    project.add("configured.cu")
    project.add("testing.cuh")
    project.write("other.cu", SPY + SETTER)
    words = ("-w", "configured.cu", "other.cu", "-Xlinker", "--wrap=cudaFuncSetCacheConfig", "-o")
    project.capture(*words, "plain", arch=arch)
    project.passsearch("pin", ".", "--no-alias", "--block", "128")
    assert project.release(*words, "tuned", arch=arch).stderr == ""


def test_settings_that_change_after_the_first_launch(project, gpu_arch):
    build(project, gpu_arch)
    plain, tuned = project.run("./plain"), project.run("./tuned")
    assert tuned.stdout == plain.stdout and (plain.stderr, tuned.stderr) == ("012", "001122")
    shares = variant_shares(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned"))
    assert [shares[name] for name in ("cached", "carved", "limited", "restarted")] == [1, 1, 1, 1]

"""A variant follows what the application sets on the original, before or after its first launch."""

import pytest

from tests.project import MAIN, SCALE, link_flags


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_the_units_own_calls_go_through_its_guard(project, compiler):
    prefer = "void prefer() { cudaFuncSetCacheConfig(scale, cudaFuncCachePreferL1); }"
    project.write("k.cu", SCALE + prefer + MAIN)
    project.capture("-c", "k.cu", compiler=compiler)
    project.passsearch("pin", "scale")
    project.release("k.cu", "-o", "app", *link_flags(compiler), compiler=compiler)
    code = project.run("objdump", "--disassemble=_Z6preferv", "app").stdout
    assert "<passsearch_guard_set_cache_config>" in code

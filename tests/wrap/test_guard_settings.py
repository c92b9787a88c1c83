"""A variant follows what the application sets on the original, before or after its first launch."""

import pytest

from passsearch import toolchain
from passsearch.formats.guard import Guard
from passsearch.guard.source import GuardedVariant, guard_source
from tests.project import MAIN, PROGRAMS, SCALE, Project, link_flags


@pytest.fixture(scope="module")
def mocked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("settings"))
    project.write("guard.cpp", guard_source([GuardedVariant("k", "k__passsearch_0", "sm_90", Guard())]))
    flags = (f"-I{toolchain.find_toolkit() / 'include'}", "-w")
    project.run("c++", "-std=c++17", "-O1", *flags, "guard.cpp", PROGRAMS / "mock_attributes.cpp", "-o", "app")
    return project


@pytest.mark.parametrize(
    ("calls", "launched"),
    [
        ("cache 2 launch 0", "variant 2"),
        ("launch 0 cache 1 launch 0 cache 0 launch 0", "variant, variant 1, variant"),
        ("launch 0 banks 2 launch 0", "variant, variant 2"),
        ("launch 0 carveout 75 launch 0", "variant, variant 75"),
        ("launch 0 large 1 launch 0 policy 2 launch 0", "variant, variant 1, variant 1 2"),
        ("launch 900 limit 1000 launch 900 limit 500 launch 900", "original, variant 1000, original"),
        ("launch 0 cluster 2 launch 0 cluster 0 launch 0", "variant, original, variant"),
        ("launch 0 clustered 1 launch 0", "variant, original"),
    ],
)
def test_what_is_launched(mocked, calls, launched):
    assert mocked.run("./app", *calls.split()).stdout.splitlines() == launched.split(", ")


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_the_units_own_calls_go_through_its_guard(project, compiler):
    prefer = "void prefer() { cudaFuncSetCacheConfig(scale, cudaFuncCachePreferL1); }"
    project.write("k.cu", SCALE + prefer + MAIN)
    project.capture("-c", "k.cu", compiler=compiler)
    project.passsearch("pin", "scale")
    project.release("k.cu", "-o", "app", *link_flags(compiler), compiler=compiler)
    code = project.run("objdump", "--disassemble=_Z6preferv", "app").stdout
    assert "<passsearch_guard_set_cache_config>" in code

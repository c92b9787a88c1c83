from functools import cache

import pytest

from tests.emulate.bench import benches
from tests.project import PROGRAMS, Project


@pytest.fixture(scope="session")
def bench_of(tmp_path_factory, sandbox):
    """Each compiler captures one unit that holds all the kernels, since its start costs more than they do."""
    programs = [(PROGRAMS / name).read_text() for name in ("emulated.cu", "transformed.cu")]
    source = "\n#undef KERNEL\n".join(programs)

    @cache
    def captured(compiler):
        project = Project(tmp_path_factory.mktemp(compiler))
        project.write("all.cu", source)
        project.capture("-c", "all.cu", compiler=compiler)
        return bench_for(project)

    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield captured


@pytest.fixture
def nvcc(bench_of):
    return bench_of("nvcc")


@pytest.fixture(params=["nvcc", "clang"])
def either(request, bench_of):
    return bench_of(request.param)

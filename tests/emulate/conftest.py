import pytest

from tests.emulate.bench import benches_by_compiler
from tests.project import PROGRAMS


@pytest.fixture(scope="session")
def bench_of(tmp_path_factory, sandbox):
    """Each compiler captures one unit that holds all the kernels, since its start costs more than they do."""
    programs = [(PROGRAMS / name).read_text() for name in ("emulated.cu", "transformed.cu")]
    source = "\n#undef KERNEL\n".join(programs)
    with benches_by_compiler(tmp_path_factory, sandbox, "all.cu", source) as captured:
        yield captured


@pytest.fixture
def nvcc(bench_of):
    return bench_of("nvcc")


@pytest.fixture(params=["nvcc", "clang"])
def either(request, bench_of):
    return bench_of(request.param)

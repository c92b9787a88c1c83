import pytest

from tests.emulate.bench import benches_by_compiler


@pytest.fixture(scope="session")
def tiles_of(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "shared_tiles.cu") as captured:
        yield captured


@pytest.fixture
def tiles(tiles_of):
    return tiles_of("nvcc")


@pytest.fixture(params=["nvcc", "clang"])
def either(request, tiles_of):
    return tiles_of(request.param)

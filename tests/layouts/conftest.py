from functools import cache

import pytest

from tests.emulate.bench import benches
from tests.project import Project


@pytest.fixture(scope="session")
def tiles_of(tmp_path_factory, sandbox):
    @cache
    def captured(compiler):
        project = Project(tmp_path_factory.mktemp(compiler))
        project.add("shared_tiles.cu")
        project.capture("-c", "shared_tiles.cu", compiler=compiler)
        return bench_for(project)

    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield captured


@pytest.fixture
def tiles(tiles_of):
    return tiles_of("nvcc")


@pytest.fixture(params=["nvcc", "clang"])
def either(request, tiles_of):
    return tiles_of(request.param)

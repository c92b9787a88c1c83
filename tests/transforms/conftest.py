from functools import cache

import pytest

from tests.emulate.bench import benches
from tests.project import Project


@pytest.fixture(scope="session")
def restructured(tmp_path_factory, sandbox):
    """A function from a compiler to its bench."""

    @cache
    def captured(compiler="nvcc"):
        project = Project(tmp_path_factory.mktemp(compiler))
        project.add("restructured.cu")
        project.capture("-c", "restructured.cu", compiler=compiler)
        return bench_for(project)

    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield captured

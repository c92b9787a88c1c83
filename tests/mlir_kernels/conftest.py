import contextlib

import pytest

from passsearch.compile.mlir.lowering import lower_file
from passsearch.formats.lowerings import prepared_path
from tests.emulate.bench import benches
from tests.project import Project


@contextlib.contextmanager
def _bench(name, tmp_path_factory, sandbox):
    """Prepared with no candidates, so that only what a test names is lowered."""
    project = Project(tmp_path_factory.mktemp(name))
    source = project.add(f"{name}.mlir")
    prepared_path(source).write_bytes(lower_file(source, sandbox).replace(is_explored=True).packed())
    project.run("passsearch-cc", "--mlir", source, "generated", "90", "/")
    project.capture("-c", f"generated/{name}.mlir.cu")
    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield bench_for(project)


@pytest.fixture(scope="session")
def loops(tmp_path_factory, sandbox):
    with _bench("loops", tmp_path_factory, sandbox) as bench:
        yield bench


@pytest.fixture(scope="session")
def linalg(tmp_path_factory, sandbox):
    with _bench("linalg", tmp_path_factory, sandbox) as bench:
        yield bench

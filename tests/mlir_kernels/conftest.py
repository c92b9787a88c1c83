import pytest

from passsearch.compile.mlir.lowering import lower_file
from passsearch.formats.lowerings import prepared_path
from tests.emulate.bench import benches
from tests.project import Project


@pytest.fixture(scope="session")
def loops(tmp_path_factory, sandbox):
    """Prepared with no candidates, so that only the pipelines that a test names are lowered."""
    project = Project(tmp_path_factory.mktemp("loops"))
    source = project.add("loops.mlir")
    prepared_path(source).write_bytes(lower_file(source, sandbox).replace(is_explored=True).packed())
    project.run("passsearch-cc", "--mlir", source, "generated", "90", "/")
    project.capture("-c", "generated/loops.mlir.cu")
    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield bench_for(project)

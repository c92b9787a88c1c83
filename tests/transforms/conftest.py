import pytest

from tests.emulate.bench import benches_by_compiler


@pytest.fixture(scope="session")
def restructured(tmp_path_factory, sandbox):
    """A function from a compiler to its bench."""
    with benches_by_compiler(tmp_path_factory, sandbox, "restructured.cu") as captured:
        yield captured

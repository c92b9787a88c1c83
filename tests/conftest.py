import contextlib
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import tests.project
from passsearch import toolchain
from passsearch.compile.sandbox import Sandbox
from passsearch.replay.probe import find_gpu, has_gpu
from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("PASSSEARCH_") and name != "PASSSEARCH_LLVM"]:
    del os.environ[name]
# `make test` puts clang there, and nvcc, on a host that lacks them.
fallbacks = [
    *(Path(nvcc).parent for nvcc in toolchain.nvcc_candidates()),
    Path(__file__).parents[1] / ".venv" / "clang" / "bin",
]
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"], *map(str, fallbacks)])


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip the tests that build or run a project.")


def skip_as_slow(*_, **__):
    pytest.skip("builds or runs a project", allow_module_level=True)


def pytest_configure(config):
    if config.getoption("quick"):
        Project.run = toolchain.find_nvcc = tests.project.clang = skip_as_slow


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("quick") and collection_path.name in ("gpu", "benchmarks")) or None


def pytest_collection_modifyitems(items):
    # These take up to a minute each, and would leave the other workers idle at the end.
    items.sort(key=lambda item: item.path.parent.name not in ("workflow", "benchmarks", "mlir_kernels"))
    if not has_gpu():
        for item in (item for item in items if item.get_closest_marker("gpu")):
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(scope="session", autouse=True)
def away_from_home(tmp_path_factory):
    """Searches add to the skill library in the user's data folder."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSSEARCH_SKILLS", str(tmp_path / "skills.json"))
    return tmp_path / "skills.json"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def sandbox():
    with contextlib.closing(Sandbox()) as running:
        yield running


@pytest.fixture(scope="session")
def gpu_arch():
    return f"sm_{find_gpu().capability}"

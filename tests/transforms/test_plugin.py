"""A transform from another package: the example of docs/transforms.md."""

import json
import shutil
from pathlib import Path

import pytest

from tests.project import PROGRAMS
from tests.recordings import add_recording
from tests.search.test_tune import ENVIRONMENT, command

EXAMPLE = Path(__file__).parent / "example" / "not_null.py"
# The step `null` sees only tests of the argument itself. If it gave the same code, the example's would not be timed.
SOURCE = """
__global__ void k(float* y, const float* bias, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float* own = bias + i;
  if (i < n) y[i] += own ? *own : 1.25f;
}
"""
STEP = {"name": "not-null", "options": {"parameter": 1}}
STRICT = {"PASSSEARCH_STRICT": "1"}


def install(project, entry="not-null = not_null:NotNull"):
    """As pip would."""
    project.write("site/example-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: example\nVersion: 1.0\n")
    project.write("site/example-1.0.dist-info/entry_points.txt", f"[passsearch.transforms]\n{entry}\n")
    shutil.copy(EXAMPLE, project.root / "site")
    return {"PYTHONPATH": f"{project.root / 'site'}:{ENVIRONMENT['PYTHONPATH']}"}


@pytest.fixture
def installed(project):
    project.write("k.cu", SOURCE)
    project.capture("-c", "k.cu")
    return install(project)


def test_the_manual_shows_this_example():
    assert EXAMPLE.read_text() in (Path(__file__).parents[2] / "docs" / "transforms.md").read_text()


def test_it_is_listed_and_a_broken_package_costs_only_itself(project):
    done = project.passsearch("transforms", "--json", env=install(project, "a = absent:A\nb = not_null:NotNull"))
    listed = {row["name"]: row for row in json.loads(done.stdout)}
    assert "the transform a (absent:A) is left out" in done.stderr and "coarsen" in listed
    assert list(listed["not-null"]["options"]) == ["parameter"] and "not to be null" in listed["not-null"]["summary"]


def test_it_is_pinned_guarded_and_released(project, installed):
    project.passsearch("pin", "k", "--no-alias", "--step", "not-null:parameter=1", "--bundle", env=installed)
    (variant,) = project.entries()[0]["variants"]
    assert variant["recipe"]["steps"] == variant["guard"]["conditions"] == [STEP]
    assert "not_null" not in project.manifest.read_text()
    project.release("-c", "k.cu", env=installed | STRICT)
    assert project.has_variant("k.o")

    project.passsearch("report", "--html", "page.html", env=installed)
    page = (project.root / "page.html").read_text()
    assert "argument 2 is not null" in page and "Takes a pointer argument not to be null" in page

    # The guard alone, as the release built it.
    project.write("write.py", WRITE_GUARD)
    project.run("python", "write.py", env=installed)
    project.run("nvcc", "-cudart", "none", "-w", "guard.cpp", PROGRAMS / "mock_runtime.cpp", "-o", "app")
    assert project.run("sh", "-c", "echo a=0x1000 launch b=0x4000 launch | ./app").stdout == "original, variant, \n"


WRITE_GUARD = """
from pathlib import Path
from passsearch.formats.manifest import Manifest
from tests.guard.mocked import source_of
Path("guard.cpp").write_text(source_of([Manifest.load(Path("passsearch.json")).entries[0].variants[0].guard]))
"""


@pytest.mark.parametrize("bundle", [(), ("--bundle",)])
def test_without_its_package_the_variant_is_stale_and_the_build_goes_on(project, installed, bundle):
    project.passsearch("pin", "k", "--step", "not-null:parameter=1", *bundle, env=installed)
    assert "its step not-null is not known" in project.release("-c", "k.cu").stderr
    assert not project.has_variant("k.o")
    assert "not-null is not known" in project.passsearch("check", status=1).stderr
    project.passsearch("report", "--html", "page.html")
    assert "not-null is not known" in (project.root / "page.html").read_text()


@pytest.mark.xdist_group("ray")
def test_it_is_searched_and_reported(project, installed):
    add_recording(project, "k")
    project.run(*command("NotNullExecutor", 4), env=installed | {"PASSSEARCH_SKILLS": str(project.root / "s.json")})
    assert project.entries()[0]["variants"][0]["recipe"]["steps"] == [STEP]
    assert "not-null:parameter=1" in project.passsearch("report", env=installed).stdout
    project.passsearch("report", "--html", "page.html", env=installed)
    assert "argument 2 is not null" in (project.root / "page.html").read_text()
    assert "not-null" in (project.root / "s.json").read_text()

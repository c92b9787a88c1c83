"""Launches that outlive the application, lost records, and memory that others own."""

import contextlib

import pytest

from tests.gpu.replaying import Replayer
from tests.project import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("recorder edges")]

UNSUPPORTED = 77


def built(project, name, arch, *flags):
    for file in (name, "testing.cuh", "mapped.cuh"):
        project.add(file)
    project.capture(name, "-o", "app", *flags, arch=arch)
    return project


@pytest.fixture(scope="module")
def unwaited(tmp_path_factory, gpu_arch):
    return built(Project(tmp_path_factory.mktemp("unwaited")), "unwaited.cu", gpu_arch, "-Xlinker", "--export-dynamic")


def record(project, ending, *options):
    """Saving `last` would wait for it."""
    return project.passsearch("record", "--kernel", "first", *options, "--", "./app", ending).stderr


@pytest.mark.parametrize("ending", ["return", "reset"])
def test_a_kernel_that_still_runs_at_the_end_is_timed(unwaited, ending):
    assert "no time" not in record(unwaited, ending)
    (profile,) = (profile for profile in unwaited.inventory.profiles if profile.command[-1] == ending)
    (row,) = (row for row in profile.rows if "last" in row.symbol)
    assert row.launches == 1 and row.nanoseconds > 1e8


def test_the_wait_at_the_end_is_bounded(unwaited):
    assert "launches that have no time: 1." in record(unwaited, "endless", "--wait", "2s")


def test_dropped_records_are_reported(unwaited):
    assert "launches that have no time" in record(unwaited, "dropped")


def test_a_gather_through_a_table_in_an_arena_is_probed_and_replays(project, gpu_arch):
    plain = built(project, "probed.cu", gpu_arch).run("./app")
    assert project.passsearch("record", "--max-size", "64M", "--", "./app").stdout.startswith(plain.stdout)
    assert len(project.inventory.profiles[0].rows) == 1
    with contextlib.closing(Replayer(project)) as replayer:
        (case,) = replayer.cases(project.kernel("gathers"))
        assert sum(buffer.size for buffer in case.recording.buffers) < 1 << 16
        assert replayer.executor.baseline(case).status == "ok"


@pytest.mark.parametrize("kind", ["ipc", "external"])
def test_borrowed_memory_that_a_table_points_to_replays(project, gpu_arch, kind):
    plain = built(project, "borrowed.cu", gpu_arch).run("./app", kind, status=None)
    if plain.returncode == UNSUPPORTED:
        pytest.skip("this host cannot share memory in that way")
    assert project.passsearch("record", "--", "./app", kind).stdout.startswith(plain.stdout)
    with contextlib.closing(Replayer(project)) as replayer:
        (case,) = replayer.cases(project.kernel("through_table"))
        assert sorted(buffer.kind for buffer in case.recording.buffers) == ["device", "mapped"]
        assert replayer.executor.baseline(case).status == "ok"

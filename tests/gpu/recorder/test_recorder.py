import contextlib
import shutil
import sys

import pytest

from passsearch.formats.inventory import bare_name
from passsearch.nvidia.names import stable_name
from passsearch.toolchain import find_cupti
from tests.gpu.replaying import Replayer
from tests.project import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("recorder")]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, gpu_arch):
    """Recorded in one folder and replayed in another, as when a workspace is copied to a second host."""
    project = Project(tmp_path_factory.mktemp("recorded") / "first place")
    for name in ("recorded.cu", "same_name.cu", "testing.cuh", "mapped.cuh"):
        project.add(name)
    project.capture("recorded.cu", "same_name.cu", "-o", "app", arch=gpu_arch)
    output = project.passsearch("record", "--wait", "2s", "--max-size", "1G", "--", "./app").stdout
    moved = Project(shutil.move(project.root, project.root.with_name("second place")))
    with contextlib.closing(Replayer(moved)) as replayer:
        yield moved, replayer, output


def test_the_applications_results_do_not_change(recorded):
    project, _, output = recorded
    assert output.startswith(project.run("./app").stdout)


@pytest.mark.parametrize(
    "name",
    [
        "tiny_part", "indirect", "variables", "symbol_address", "managed", "pinned", "pooled", "pitched", "mapped",
        "extended", "clustered", "cooperative", "large_shared", "prints", "threaded", "sizes", "in_graph",
        "textured", "pictured", "in_arena",
    ],
)  # fmt: skip
def test_launch_replays_exactly(recorded, name):
    project, replayer, _ = recorded
    baselines = [replayer.executor.baseline(case) for case in replayer.cases(project.kernel(name))]
    assert {baseline.status for baseline in baselines} == {"ok"}, baselines


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("heap", "device heap"),
        ("beside_capture", "being captured"),
        ("waits", "--wait"),
        ("too_large", "--max-size"),
    ],
)
def test_launch_is_skipped_with_its_reason(recorded, name, reason):
    project, replayer, _ = recorded
    (profile,) = project.inventory.profiles
    assert any(reason in skip.reason for skip in profile.skips if bare_name(stable_name(skip.symbol)) == name)
    assert not replayer.cases(project.kernel(name))


def test_kernels_of_one_name_keep_their_own_recordings(recorded):
    project, replayer, _ = recorded
    kernels = [kernel for kernel in project.inventory.kernels if kernel.code.name.startswith("same_name")]
    cases = [case for kernel in kernels for case in replayer.cases(kernel)]
    assert sorted(case.recording.kernel.unit for case in cases) == ["recorded.cu", "same_name.cu"]
    assert [replayer.executor.baseline(case).status for case in cases] == ["ok", "ok"]


def test_only_reachable_memory_and_a_few_launches_are_saved(recorded):
    project, replayer, _ = recorded
    kernel = project.kernel("tiny_part")
    cases = replayer.cases(kernel)
    assert [[buffer.size for buffer in case.recording.buffers] for case in cases] == [[1024]] * 3
    assert sum(row.launches for row in project.inventory.profiles[0].rows if row.kernel == kernel.identity.key) == 10000
    assert {case.recording.launch.grid[0] for case in replayer.cases(project.kernel("sizes"))} == {1, 1024}


def test_replay_finds_launches_that_are_no_evidence(recorded):
    project, replayer, _ = recorded
    (idle,), (summing,) = (replayer.cases(project.kernel(name)) for name in ("reads_only", "float_sum"))
    assert replayer.executor.baseline(idle).status == "writes-nothing"
    baseline = replayer.executor.baseline(summing)
    assert baseline.status == "unstable" and 0 < baseline.noise < 1e-3


RANKS = """
#include <signal.h>
#include "testing.cuh"
__global__ void step(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
int main(int count, char** words) {
  const int rank = getenv("PMI_RANK") ? atoi(getenv("PMI_RANK")) : 0, blocks = rank == 2 ? 64 : 4;
  float* y = filled<float>(blocks * 32);
  if (count > 1 && words[1][0] == 'i') return 0;
  step<<<blocks, 32>>>(y);
  print_checksum("y", y, 32);
  if (count > 1 && rank == 2) raise(SIGKILL);
}
"""


@pytest.fixture
def ranks(project, gpu_arch):
    project.add("testing.cuh")
    project.write("ranks.cu", RANKS)
    project.capture("ranks.cu", "-o", "app", arch=gpu_arch)
    project.write("launch", '#!/bin/sh\nfor r in 0 1 2; do PMI_RANK=$r "$@" & done; wait\n').chmod(0o755)
    return project


def grids(project):
    (recordings,) = project.inventory.recordings.values()
    return sorted(recording.launch.grid[0] for recording in recordings.values())


def test_ranks_share_a_workspace_without_duplicates_even_if_one_is_killed(ranks):
    ranks.passsearch("record", "--launcher", "./launch", "--ranks", "0,1", "--", "./app")
    assert grids(ranks) == [4]
    ranks.run("./launch", sys.executable, "-m", "passsearch", "record", "--", "./app", "kill")
    assert grids(ranks) == [4, 64]
    with contextlib.closing(Replayer(ranks)) as replayer:
        assert [replayer.executor.baseline(case).status for case in replayer.cases(ranks.kernel("step"))] == ["ok"] * 2


def test_nothing_recorded_names_the_cause(ranks):
    assert "launched no kernel" in ranks.passsearch("record", "--", "./app", "idle", status=1).stderr
    ranks.run("passsearch-cc", "nvcc", "-arch=sm_75", "ranks.cu", "-o", "app")
    assert "-DCMAKE_CUDA_ARCHITECTURES=" in ranks.passsearch("record", "--", "./app", status=1).stderr


def test_a_full_disk_saves_no_part_and_leaves_the_application_alone(ranks):
    ranks.write("full", '#!/bin/sh\nrmdir "$PASSSEARCH_RECORDER_FOLDER/blobs"\nexec "$@"\n').chmod(0o755)
    done = ranks.passsearch("record", "--launcher", "./full", "--", "./app", status=1)
    assert done.stdout == ranks.run("./app").stdout and "cannot be written" in done.stderr
    assert not ranks.inventory.recordings


def test_another_cupti_subscriber_is_named(project, gpu_arch):
    project.write(
        "app.cu",
        "#include <cupti.h>\n__global__ void k(int* y) { *y = 1; }\n"
        "void ignore(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}\n"
        "int main() { CUpti_SubscriberHandle own; cuptiSubscribe(&own, ignore, nullptr);"
        "int* y; cudaMalloc(&y, 4); k<<<1, 1>>>(y); return cudaDeviceSynchronize(); }",
    )
    cupti = find_cupti().parent
    flags = (f"-I{cupti.parent / 'include'}", f"-L{cupti}", "-lcupti", "-Xlinker", f"-rpath={cupti}")
    project.capture("app.cu", "-o", "app", *flags, arch=gpu_arch)
    assert "another profiler" in project.passsearch("record", "--", "./app", status=1).stderr


def test_library_kernels_are_counted_but_not_saved(project, gpu_arch):
    project.add("testing.cuh")
    project.write(
        "library.cu", "__global__ void theirs(float* y) { *y = 1; }\nvoid call(float* y) { theirs<<<1, 1>>>(y); }"
    )
    project.run("nvcc", f"-arch={gpu_arch}", "-c", "library.cu")
    project.write(
        "main.cu",
        '#include "testing.cuh"\n__global__ void ours(float* y) { *y = 2; }\nvoid call(float*);\n'
        'int main() { float* y = filled<float>(1); call(y); ours<<<1, 1>>>(y); print_checksum("y", y, 1); }',
    )
    project.capture("main.cu", "library.o", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    inventory = project.inventory
    assert {stable_name(row.symbol): bool(row.kernel) for row in inventory.profiles[0].rows} == {
        "theirs(float*)": False,
        "ours(float*)": True,
    }
    assert list(inventory.recordings) == [project.kernel("ours").identity.key]

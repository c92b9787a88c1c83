"""Real kernels, sampled on launches too large to run here. The measured times are made up."""

import contextlib

import pytest

from passsearch.evaluate.appraisal import ORIGINAL, Appraiser
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import Sample
from passsearch.formats.recording import CHUNK_BYTES, Buffer, Launch, memory_store
from passsearch.model.headroom import floor_of
from tests.project import Project
from tests.recordings import add_recording, word

H100, N = "NVIDIA H100 80GB HBM3", 1 << 26
BODIES = {
    "sweeps": "y[i] = 2 * x[i];",
    "rereads": "float s = 0; for (int j = 0; j < 64; j++) s += x[j * 256 + threadIdx.x]; y[i] = s;",
    "computes": "float s = x[i]; for (int j = 0; j < 4096; j++) s = s * s + 0.25f; y[i] = s;",
}


@pytest.fixture(scope="module")
def floor(tmp_path_factory):
    project, head = Project(tmp_path_factory.mktemp("headroom")), "int i = blockIdx.x * blockDim.x + threadIdx.x;"
    kernels = (f"__global__ void {name}(float* y, const float* x) {{ {head} {body} }}" for name, body in BODIES.items())
    project.write("k.cu", "\n".join(kernels))
    project.capture("-c", "k.cu")
    store = memory_store(project.workspace)
    zeros = store.put(bytes(CHUNK_BYTES))

    def sampled(name, n=N, gpu=H100, arch="sm_90"):
        sizes = {"kind": "device", "size": 4 * n, "before": (zeros,) * (4 * n // CHUNK_BYTES)}
        buffers = Buffer(address=1 << 40, after={0: zeros}, **sizes), Buffer(address=2 << 40, **sizes)
        launch = Launch(grid=(n // 256, 1, 1), block=(256, 1, 1), arguments=[word(b.address) for b in buffers])
        recording = add_recording(project, name).replace(launch=launch, buffers=buffers)
        built = builder.build(recording.kernel.key, ORIGINAL, 60)
        return floor_of(Appraiser(store.get).appraise(built, Sample("", recording, 1)).workload, gpu, arch)

    with contextlib.closing(Builder(project.workspace, project.inventory.kernels, (), 1)) as builder:
        yield sampled


def test_a_sweep_through_memory_is_at_its_limit_only_near_the_cards_rate(floor):
    found = floor("sweeps")
    assert found.limit == "memory" and found.microseconds == pytest.approx(8 * N / 3.35e6, rel=0.01)
    assert [found.is_reached(time) for time in (100, 175, 320)] == [False, True, False]
    assert "unknown" in found.words(100) and "runs at" in found.words(175)
    assert found.words(320) == "by estimate, it takes 2 times as long as the GPU's memory limit allows"


def test_multiply_adds_meet_the_arithmetic_limit(floor):
    found = floor("computes")
    assert (found.limit, found.is_firm) == ("arithmetic", True)
    assert found.microseconds == pytest.approx(2 * 4096 * N / 67e6, rel=0.01)


def test_shared_loads_cached_data_and_unknown_cards_are_not_trusted(floor):
    doubtful = floor("rereads"), floor("sweeps", n=1 << 20), floor("sweeps", gpu="another card")
    assert not any(found.is_reached(1.05 * found.microseconds) for found in doubtful)
    assert floor("sweeps", gpu="another card", arch="sm_121") is None

"""Cases that the original itself fails. The kernel really runs, on the CPU executor."""

import numpy as np
import pytest

from passsearch.errors import PassSearchError
from passsearch.evolve.evolution import Evolution, EvolveOptions, choose_targets
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.evolution import ORIGINAL, Node
from passsearch.replay.executor import Outcome
from tests.evolve.emulated import add_launch, emulation

GATHER = """__global__ void gather(float* y, const float* x, const int* at, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = x[at[threadIdx.x]];
}"""


def record(project, value):
    arrays = np.zeros(32, "f"), np.full(32, value, "f"), np.arange(32, dtype="i")
    add_launch(project, "gather", (1, 1, 1), (32, 1, 1), *arrays, np.int32(32))


@pytest.fixture
def executor(project, sandbox, monkeypatch, library):
    project.write("k.cu", GATHER)
    project.capture("-c", "k.cu")
    record(project, 1)
    with emulation(project, sandbox, monkeypatch) as found:
        yield found


def replay(project, executor):
    targets, options = choose_targets(project.inventory, None), EvolveOptions(executor=executor)
    with Evolution(project.inventory, targets, Manifest(), options, print) as evolution:
        return evolution.replay()


def test_what_the_original_faults_on_is_tried_once_for_the_same_data(project, executor):
    faults = []

    class Watched(executor):
        def baseline(self, case):
            baseline = super().baseline(case)
            faults.extend([case.variation] * (baseline.status == "fault"))
            return baseline

    first, known = replay(project, Watched), list(faults)
    assert "random integers in argument 3" in known
    assert replay(project, Watched) == first and faults == known
    record(project, 2)
    assert replay(project, Watched) == first and faults == 2 * known


def test_a_launch_on_which_the_original_races_is_left_out_but_a_recording_is_not(project, executor):
    def racing(is_racy):
        class Racing(executor):
            def evaluate(self, case, *rest):
                return Outcome("wrong", detail="it differs") if is_racy(case) else super().evaluate(case, *rest)

        return Racing

    steady = replay(project, executor)
    raced = replay(project, racing(lambda case: "less 3" in case.variation))
    assert raced.other_launches == steady.other_launches - 1 == replay(project, executor).other_launches
    with pytest.raises(PassSearchError, match="does not pass its own checks"):
        replay(project, racing(lambda case: case.inputs == "recorded"))


SPREAD = """template <class T> __global__ void spread(T* y, const T* x, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] * %d;
}"""
SPREADS = "template __global__ void spread(T*, const T*, int);"


@pytest.mark.parametrize(
    ("is_racy", "factor", "fate", "words"),
    [
        (lambda case: "less 3" in case.variation, 2, "ok", ""),
        (lambda case: "less 3" in case.variation, 3, "wrong", "in spread<double>"),
        (lambda case: case.inputs == "recorded", 2, "refused", "does not pass its own checks"),
    ],
)
def test_a_rewrite_is_not_blamed_where_another_instances_original_races(
    project, sandbox, monkeypatch, library, is_racy, factor, fate, words
):
    instances = [SPREADS.replace("T", kind) for kind in ("float", "double")]
    project.write("k.cu", "\n".join([SPREAD % 2, *instances]))
    project.capture("-c", "k.cu")
    for name, kind in (("spread<float>", "f"), ("spread<double>", "d")):
        add_launch(project, name, (1, 1, 1), (32, 1, 1), np.zeros(32, kind), np.ones(32, kind), np.int32(32))
    rewrite = (SPREAD % 2).replace("* 2", f"* (sizeof(T) == 8 ? {factor} : 2)").replace("< n", "< min(n, 32)")
    with emulation(project, sandbox, monkeypatch) as executor:

        class Racing(executor):
            def evaluate(self, case, *rest):
                races = "double" in case.recording.kernel.name and is_racy(case)
                return Outcome("wrong", detail="it differs") if races else super().evaluate(case, *rest)

        targets = choose_targets(project.inventory, project.kernel("spread<float>").code.mangled)
        options = EvolveOptions(executor=Racing, sanitizes=False)
        with Evolution(project.inventory, targets, Manifest(), options, print) as evolution:
            node = Node(name="rewrite", parent=ORIGINAL, role="rewrite", fate="replied", source=rewrite)
            node = evolution.promote(node, tunes=False)
    assert node.fate == fate and words in node.detail, node.detail

"""Which buffers' words move with the allocations under compute-sanitizer, which a stand-in replaces."""

import numpy as np

from passsearch.evolve.checks import examiners
from passsearch.evolve.checks.sanitizer import Report, Sanitizer
from passsearch.evolve.evolution import Evolution, EvolveOptions, choose_targets
from passsearch.formats.manifest import Manifest
from passsearch.formats.recording import Recording
from passsearch.formats.results.evolution import ORIGINAL, Node
from tests.evolve.emulated import add_launch, emulation
from tests.recordings import BASE

TYPES = "struct Row { const float* x; int low, high; };\nstruct Pair { short a, b; };\n"
GATHER = """__global__ void gather(const float* x, float* y, const int* at, const Pair* pairs, const Row* rows,
                       const size_t* addresses) {
  const int t = threadIdx.x;
  const float* own = (const float*)addresses[t];
  y[t] = rows[t].x[at[t] & 31] + own[(pairs[t].a - pairs[t].b) & 31] + x[(rows[t].low + rows[t].high) & 31];
}"""


def test_indices_that_spell_an_address_stay_and_real_pointers_move(project, sandbox, monkeypatch, library):
    project.write("k.cu", TYPES + GATHER)
    project.capture("-c", "k.cu")
    x = BASE + (1 << 24)
    floats = np.ones(32, "f"), np.zeros(32, "f")
    spelling = np.full(16, x, "Q"), np.full(16, x, "Q")
    add_launch(project, "gather", (1, 1, 1), (32, 1, 1), *floats, *spelling, np.array([x, 0] * 32, "Q"), np.full(32, x))
    (path,) = project.workspace.recordings.iterdir()
    recording = Recording.load(path)
    flagged = [buffer.replace(holds_pointers=index >= 2) for index, buffer in enumerate(recording.buffers)]
    recording.replace(buffers=flagged).save(path)
    seen = []

    def check(self, compiled, original, recording, others):
        seen.extend([buffer.holds_pointers for buffer in given.buffers] for given in (recording, *others))
        return Report("", "passed")

    monkeypatch.setattr(examiners, "find_sanitizer", lambda _: "stand-in")
    monkeypatch.setattr(Sanitizer, "check", check)
    with emulation(project, sandbox, monkeypatch) as executor:
        targets, options = choose_targets(project.inventory, None), EvolveOptions(executor=executor)
        with Evolution(project.inventory, targets, Manifest(), options, print) as evolution:
            same = GATHER.replace("threadIdx.x;", "threadIdx.x % 1024;")
            node = Node(name="rewrite", parent=ORIGINAL, role="rewrite", fate="replied", source=same)
            assert evolution.promote(node, tunes=False).sanitizer == "passed"
    assert seen and all(moves == [False, False, False, False, True, True] for moves in seen)

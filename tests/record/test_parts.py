import json
import time

from passsearch.record.parts import answering
from tests.recordings import BASE, word

TWINS = """
template <class F> __global__ void each(float* y, F f) { y[threadIdx.x] = f(threadIdx.x); }
void both(float* y) {
  each<<<1, 32>>>(y, [] __device__(int i) { return 2.f * i; });
  each<<<1, 32>>>(y, [] __device__(int i) { return 2.f * i; });
}
"""


def test_the_recorder_learns_the_extents_of_both_lambdas_that_count_as_one_kernel(project):
    project.write("k.cu", TWINS)
    project.capture("--extended-lambda", "-c", "k.cu")
    inventory, launch = project.inventory, {"grid": [1, 1, 1], "block": [32, 1, 1], "arguments": [word(BASE), "00"]}
    symbols = [code.mangled for code in inventory.captures[0].kernels]
    assert (len(symbols), len(inventory.kernels)) == (2, 1)
    with answering(inventory, project.root):
        for symbol in symbols:
            path = project.root / "questions" / f"reach.{symbol}.json"
            project.write("question", json.dumps({"symbol": symbol, "launch": launch})).rename(path)
            while not path.with_suffix(".answer").exists():
                time.sleep(0.01)
            assert path.with_suffix(".answer").read_text() == f"known\n0 0 {BASE} 0 128\n"

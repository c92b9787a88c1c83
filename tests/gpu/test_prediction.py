import pytest

from passsearch.formats.results.trials import TrialStore
from tests.search.test_prediction import kinds, predict

pytestmark = pytest.mark.gpu

LONG = """
#include "testing.cuh"
__global__ void gather(float* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < n; j++) y[i] += x[j] * x[i];
}
int main() {
  const int n = 1 << 17;
  float* y = filled<float>(128);
  gather<<<1, 128>>>(y, filled<float>(n), n);
  print_checksum("y", y, 128);
}
"""


def test_a_prediction_holds_on_the_gpu_and_a_ranked_search_confirms_a_win(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", LONG)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    predict(project, "gather")
    assert kinds(project) == ["predicted"]
    project.release("app.cu", "-o", "tuned", arch=gpu_arch, env={"PASSSEARCH_PREDICTED": "1"})
    assert "Results match" in project.passsearch("verify", "--plain", "./app", "--", "./tuned").stdout

    assert "ranks gather" in project.passsearch("tune", "--budget", "4s").stdout
    (store,) = project.workspace.trials.glob("*.jsonl")
    assert set(kinds(project)) == {"measured"} and len(list(TrialStore(store))) > 10

from benchmarks.reach import applications
from passsearch.formats.results.verification import VerifiedKernel, VerifiedRun
from tests.project import SCALE
from tests.recordings import add_recording

OTHERS = """
__global__ void indirect(float (*f)(float), float* x, int n) { x[n] = f(x[0]); }
__global__ void unlaunched(float (*f)(float), float* x) { x[1] = f(x[0]); }
"""


def test_an_applications_figures_count_its_own_launched_kernels(project):
    project.write("k.cu", SCALE + OTHERS)
    project.capture("-c", "k.cu")
    for name in ("scale", "indirect"):
        add_recording(project, name)
    unverified = applications.figures(project.workspace)
    assert unverified == {"launched_kernels": 2, "without_llvm": ["it calls through a function pointer"]}

    project.passsearch("pin", "scale", "--no-alias", "--block", "128")
    times = {project.kernel("scale").code.name: (30, 10, 8), project.kernel("indirect").code.name: (10, 10, 0)}
    kernels = [
        VerifiedKernel(name=name, plain_us=plain, release_us=release, launches=10, variant_launches=taken)
        for name, (plain, release, taken) in (times | {"a library's": (60, 60, 0)}).items()
    ]
    run = VerifiedRun(manifest="", arch="sm_90", passed=True, kernels=kernels)
    project.workspace.verifications.mkdir()
    run.save(run.path_in(project.workspace))
    row = applications.figures(project.workspace)
    assert (row["speedup"], row["speedup_with_libraries"], row["variant_share"]) == (2, 1.25, 0.8)
    rows = [row, row | {"passed": False}, row | {"speedup": 1.02, "variant_share": 0.5}, unverified]
    assert applications.summarise(rows) == {"applications": 1, "variant_share": 0.5, "llvm_route": 0.5}

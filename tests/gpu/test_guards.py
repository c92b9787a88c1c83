import json

import pytest

from passsearch.formats.inventory import bare_name
from passsearch.guard.reasons import Reason
from tests.project import Project

pytestmark = pytest.mark.gpu

TAKE_THE_VARIANT = {
    "distinct", "managed", "pooled", "own_stream", "adjacent", "null_pointer", "shared_inputs",
    "struct_distinct", "large_shared", "module_variables", "over_lambda", "one_allocation", "mapped_once",
    "with_attributes", "many_threads", "promised_graph",
}  # fmt: skip
RUN_THE_ORIGINAL = {
    "aliased", "overlapping", "other_block", "mapped_twice", "pinned", "in_graph", "cooperative",
    "from_the_end", "struct_aliased",
}  # fmt: skip


def variant_shares(done):
    kernels = json.loads(done.stdout)["kernels"]
    return {bare_name(k["name"]).partition("<")[0]: k["variant_launches"] / k["launches"] for k in kernels}


def build(project, arch, flags):
    for name in ("guarded.cu", "testing.cuh", "mapped.cuh"):
        project.add(name)
    project.capture("--extended-lambda", *flags, "guarded.cu", "-o", "plain", arch=arch)
    project.passsearch("pin", ".", "--no-alias", "--block", "128")
    project.passsearch("pin", "promised_graph", "--no-alias", "--block", "128", "--step", "unedited-graphs")
    assert project.release("--extended-lambda", *flags, "guarded.cu", "-o", "tuned", arch=arch).stderr == ""


@pytest.mark.parametrize(
    "flags",
    [[], ["--default-stream", "per-thread"], ["-Xcompiler", "-D__NV_LEGACY_LAUNCH"], ["-rdc=true"]],
    ids=["default", "per-thread", "legacy-launch", "rdc"],
)
def test_each_launch_takes_the_variant_only_where_its_facts_hold(project, gpu_arch, flags):
    build(project, gpu_arch, flags)
    shares = variant_shares(done := project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned"))
    reasons = {bare_name(kernel["name"]): list(kernel["refusals"]) for kernel in json.loads(done.stdout)["kernels"]}
    expected = {
        "aliased": Reason.OVERLAP,
        "mapped_twice": Reason.MEMORY,
        "in_graph": Reason.GRAPH,
        "cooperative": Reason.COOPERATIVE,
    }
    assert {name: reasons[name] for name in expected} == {name: [reason] for name, reason in expected.items()}
    assert {name: shares[name] for name in RUN_THE_ORIGINAL} == dict.fromkeys(RUN_THE_ORIGINAL, 0)
    assert {name: shares[name] for name in TAKE_THE_VARIANT} == dict.fromkeys(TAKE_THE_VARIANT, 1)


def test_disabling_runs_every_original_and_fails_verification(project, gpu_arch):
    build(project, gpu_arch, [])
    command = ("verify", "--json", "--plain", "./plain", "--", "./tuned")
    done = project.passsearch(*command, env={"PASSSEARCH_DISABLE": "1"}, status=1)
    assert set(variant_shares(done).values()) == {0}
    assert [failure[:14] for failure in json.loads(done.stdout)["failures"]] == ["no variant ran"]


LIBRARY = """
__device__ float helper(float x);
template <class T> __global__ void twice(T* y, const T* x) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
"""


def test_shared_library_with_calls_across_files_and_a_template_in_two_units(tmp_path, gpu_arch):
    project = Project(tmp_path)
    project.add("testing.cuh")
    project.write("helper.cu", "__constant__ float bias = 3;\n__device__ float helper(float x) { return x + bias; }")
    project.write(
        "first.cu",
        LIBRARY + "__global__ void calls(float* y, const float* x) { y[threadIdx.x] = helper(x[threadIdx.x]); }\n"
        "void first(float* y, float* x) { twice<<<1, 64>>>(y, x); calls<<<1, 64>>>(x, y); }",
    )
    project.write("second.cu", LIBRARY + "void second(float* y, float* x) { twice<<<1, 64>>>(y, x); }")
    project.write(
        "main.cu",
        '#include "testing.cuh"\nvoid first(float*, float*), second(float*, float*);\n'
        "int main() { float *y = filled<float>(64), *x = filled<float>(64); first(y, x); second(y, x);"
        'print_checksum("y", y, 64); }',
    )
    library = ("-rdc=true", "-shared", "-Xcompiler", "-fPIC", "second.cu", "first.cu", "helper.cu", "-o")
    project.capture(*library, "libplain.so", arch=gpu_arch)
    project.passsearch("pin", ".", "--no-alias", "--block", "64")
    assert project.release(*library, "libtuned.so", arch=gpu_arch).stderr == ""
    for name in ("plain", "tuned"):
        project.run("nvcc", "main.cu", "-L.", f"-l{name}", "-Xlinker", f"-rpath={project.root}", "-o", name)
    shares = variant_shares(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned"))
    assert shares == {"twice": 1, "calls": 1}

    project.passsearch("record", "--", "./plain")
    project.passsearch("tune", "--kernel", "calls", "--budget", "2s", "--manifest", "other.json")
    report = json.loads(project.passsearch("report", "--json", "--manifest", "other.json").stdout)
    (calls,) = (kernel for kernel in report["kernels"] if kernel["name"].startswith("calls"))
    assert calls["trials"] > 3 and "vendor route only" not in calls["note"], calls

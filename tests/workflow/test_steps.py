import re

from passsearch.workflow.host.doctor import Finding
from passsearch.workflow.host.steps import possible_steps

SUBJECTS = ("nvcc", "clang", "ptxas", "LLVM", "objcopy and ld", "recorder", "CUPTI", "GPU")


def test_a_host_with_only_a_gpu_can_time_for_a_cluster():
    steps = possible_steps([Finding(subject, subject == "GPU", "", False) for subject in SUBJECTS])
    assert [step.name for step in steps if not step.missing] == ["time for a cluster's search", "report"]
    assert steps[0].missing == ["nvcc or clang", "ptxas"]


def test_doctor_names_what_each_step_lacks(project):
    lacking = {"PASSSEARCH_LLVM": str(project.root), "CUDA_VISIBLE_DEVICES": ""}
    output = re.sub(" +", " ", project.passsearch("doctor", env=lacking, status=1).stdout)
    for row in ("capture yes", "tune alone no GPU, LLVM", "release no LLVM", "release from a bundle yes"):
        assert row in output

"""A functor's variant gives the plain result, however the functor reaches `__constant__` memory."""

import contextlib

import pytest

from passsearch.guard.log import read_refusals
from passsearch.guard.reasons import Reason
from tests.emulate.bench import Call
from tests.gpu.replaying import Replayer
from tests.transforms.restructured import recipe_for

pytestmark = pytest.mark.gpu


def test_every_way_of_sending_it(project, gpu_arch):
    project.add("functors.cu")
    project.capture("functors.cu", "-o", "plain", arch=gpu_arch)
    size = "functor-scalar:parameter=0,offset=16,size=4,value=1024"
    project.passsearch("pin", "^sums$", "--no-alias", "--block", "64", "--step", "functor", "--step", size)
    assert project.release("functors.cu", "-o", "tuned", arch=gpu_arch).stderr == ""
    log = project.root / "log"
    assert project.run("./tuned", env={"PASSSEARCH_LOG": str(log)}).stdout == project.run("./plain").stdout
    assert read_refusals(log) == {"sums": {Reason.OVERLAP: 1, Reason.FUNCTOR: 1}}

    project.passsearch("record", "--", "./plain")
    with contextlib.closing(Replayer(project)) as replayer:
        kernel = project.kernel("sums")
        case = next(case for case in replayer.cases(kernel) if case.recording.ordinal == 1)
        candidate = replayer.candidate(kernel, recipe_for(Call(()), f"functor {size}"))
        assert replayer.executor.baseline(case).status == "ok"
        assert replayer.executor.evaluate(case, candidate, 0, float("inf")).status == "ok"

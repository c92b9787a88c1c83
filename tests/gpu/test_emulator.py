"""The CPU executor against what the GPU itself wrote."""

import pytest

from tests.emulate.bench import recipe
from tests.emulate.recorded import agreement

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("flags", ["", "-ftz=true", "--use_fast_math"])
def test_every_family_agrees_with_its_recording(project, gpu_arch, sandbox, flags):
    project.add("builtins.cu")
    project.add("testing.cuh")
    # Which products the baseline fuses is test_builtins.py's question.
    project.capture(*flags.split(), "-fmad=false", "builtins.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    agreeing = agreement(project, sandbox, lambda _: (None, recipe(no_alias=True)), "fast" in flags)
    others = {name: found for name, found in agreeing.items() if found != [True, True]}
    assert len(agreeing) == 14 and others == dict.fromkeys(("atomics_floating", "halves", "matrices"))

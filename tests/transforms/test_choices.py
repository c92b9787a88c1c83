import pytest

from passsearch.analysis.summary import KernelSummary
from passsearch.transforms.bounds import Bounds
from passsearch.transforms.choices import Situation


@pytest.mark.parametrize(("arch", "most"), [("sm_75", 2), ("sm_80", 4), ("sm_86", 3), ("sm_90a", 4), ("sm_120", 3)])
def test_bounds_ask_for_no_more_blocks_than_a_multiprocessor_holds(arch, most):
    (choice,) = Bounds.choices(Situation(arch, (512, 1, 1), (), KernelSummary()))
    assert max(step.min_blocks or 0 for steps in choice.values for step in steps) == most

import re
from pathlib import Path

import pytest

from passsearch.formats.options.passes import FUNCTION_PASSES, LOOP_PASSES, MODULE_PASSES, OPTIONS, split_pipeline


def test_opts_adaptors_are_accepted():
    pipeline = "default<O2>, function(sroa,loop-mssa(licm)),instcombine<max-iterations=2>"
    assert split_pipeline(pipeline) == ["default<O2>", "sroa", "licm", "instcombine<max-iterations=2>"]


@pytest.mark.parametrize("pipeline", ["function(gvn", "gvn)", "gvn(dce)", "$(id)", "dot-cfg", "gvn<a b>", "gvn," * 300])
def test_anything_else_is_refused(pipeline):
    with pytest.raises(ValueError, match="pass"):
        split_pipeline(pipeline)


def test_the_manual_lists_all_that_is_allowed():
    listed = set(re.findall(r"`([\w-]+)`", (Path(__file__).parents[2] / "docs" / "manifest.md").read_text()))
    assert (FUNCTION_PASSES | LOOP_PASSES | MODULE_PASSES | OPTIONS.keys()) - listed == set()

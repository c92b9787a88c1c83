import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.memo import Memo
from tests.project import SCALE


def test_threads_share_one_run_and_the_least_used_result_goes():
    memo, runs, together = Memo(2), [], threading.Barrier(4)

    def get(key):
        return memo.get(key, lambda: runs.append(key) or key.upper())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda key: (together.wait(), get(key))[1], "aaaa")) == ["A"] * 4
    assert list(map(get, "bacab")) == list("BACAB") and runs == list("abcb")


@pytest.mark.parametrize(("failure", "count"), [(DeclinedError, 1), (CompileError, 2)])
def test_a_refusal_is_kept_and_a_crash_is_not(failure, count):
    memo, runs = Memo(1), []

    def fail():
        runs.append(failure)
        raise failure("no")

    for _ in range(2):
        with pytest.raises(failure):
            memo.get("key", fail)
    assert len(runs) == count


def test_recipes_share_their_prefix_and_get_the_ptx_that_they_would_alone(project, sandbox, monkeypatch):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    kernel, calls, call = project.kernel("scale"), Counter(), sandbox.call
    first = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True, block=(128, 1, 1))
    recipes = first, first.replace(min_blocks=2), first.replace(options={"unroll-count": 16})
    unit = UnitCode.load(project.workspace, kernel.capture)
    alone = [KernelCompiler(unit, kernel.code).compile(recipe, sandbox) for recipe in recipes]
    monkeypatch.setattr(sandbox, "call", lambda stage, *given: calls.update([stage.__name__]) or call(stage, *given))
    compiler = KernelCompiler(unit, kernel.code)
    assert [compiler.compile(recipe, sandbox) for recipe in recipes] == alone
    assert calls["optimise"] == 2 and alone[0].llvm_ptx != alone[2].llvm_ptx

import contextlib
import os
import random
import time

import pytest

from passsearch.compile import stages
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import CompileError, DeclinedError
from passsearch.formats.options.passes import OPTIONS
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe

HELD = []


def hold(megabytes):
    HELD.append(b"x" * (megabytes << 20))


def decline():
    raise DeclinedError("not this one")


def say(words):
    os.write(2, words)


def say_and_abort(words):
    say(words)
    os.abort()


@pytest.fixture
def shared():
    with contextlib.closing(Sandbox(shares_forks=True)) as running:
        yield running


@pytest.mark.parametrize("shares_forks", [False, True])
def test_the_sandbox_survives_a_crash_and_a_hang(shares_forks):
    with contextlib.closing(Sandbox(seconds=3, shares_forks=shares_forks)) as sandbox:
        sandbox.call(say, b"an earlier call's warning\n")
        with pytest.raises(CompileError, match=r"crashed: out of registers$"):
            sandbox.call(say_and_abort, b"out of registers\n")
        with pytest.raises(CompileError, match="took over"):
            sandbox.call(time.sleep, 60)
        assert sandbox.call(max, 1, 2) == 2


def test_each_call_has_a_fork_of_its_own_unless_they_are_shared(sandbox, shared):
    assert sandbox.call(os.getpid) != sandbox.call(os.getpid)
    assert shared.call(os.getpid) == shared.call(os.getpid)


def test_a_shared_fork_outlives_a_refusal_and_its_time_limit_but_not_a_failure(shared):
    first, shared.seconds = shared.call(os.getpid), 0.5
    with pytest.raises(DeclinedError):
        shared.call(decline)
    time.sleep(0.7)
    assert shared.call(os.getpid) == first
    with pytest.raises(CompileError, match="ValueError"):
        shared.call(int, "nonsense")
    assert shared.call(os.getpid) != first


def test_a_shared_fork_ends_once_it_has_grown(shared):
    first = shared.call(os.getpid)
    shared.call(hold, 8)
    assert shared.call(os.getpid) == first
    shared.call(hold, 200)
    assert shared.call(os.getpid) != first


def test_a_shared_fork_writes_the_code_that_a_new_one_would(hazards, sandbox, shared):
    """A release compiles in new forks, and has to find the code that the search confirmed."""
    chance, codes = random.Random(0), []
    ir = hazards.kernels["accumulate"].prepared_ir(sandbox)
    for name, values in OPTIONS.items():
        for options in ({name: chance.choice(values)}, {}):
            recipe = Recipe(route="llvm", passes=DEFAULT_PASSES, options=options)
            codes.append(shared.call(stages.optimise, ir, recipe))
            assert codes[-1] == sandbox.call(stages.optimise, ir, recipe)
    assert len(set(codes)) > 1

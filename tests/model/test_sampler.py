"""Samples of real PTX, against the CPU executor's traces of the same warps."""

import contextlib
from collections import Counter

import numpy as np
import pytest

from passsearch.emulate.executor import CpuExecutor
from passsearch.emulate.results import Warp
from passsearch.evaluate.appraisal import ORIGINAL, Appraiser
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import Sample
from passsearch.formats.recording import memory_store
from passsearch.model.features import ANALYTICAL
from passsearch.model.listing import Listing
from passsearch.model.memory import RecordedMemory
from passsearch.model.sampler import Sampler
from tests.emulate.bench import Bench, Call, recipe, spread
from tests.project import Project

N = 128


@pytest.fixture(scope="module")
def sampled(tmp_path_factory, sandbox):
    project = Project(tmp_path_factory.mktemp("sampled"))
    project.add("sampled.cu")
    project.capture("-c", "sampled.cu")
    inventory, store = project.inventory, memory_store(project.workspace)
    builder = Builder(project.workspace, inventory.kernels, inventory.captures, 1)
    with contextlib.closing(CpuExecutor(store)) as executor, contextlib.closing(builder):
        bench = Bench(project, sandbox, executor, store)
        bench.build = lambda name, variant: builder.build(project.kernel(name).identity.key, variant, 60)
        yield bench


def call(n=N):
    arrays = (spread(N * N, np.float32, 1), spread(2 * N * N, np.float32, 2), np.abs(spread(4 * N, np.int32) // 2))
    return Call((*arrays, np.int32(n)), grid=(2, 1, 1))


def traffic(trace):
    counts = Counter()
    for access in trace.accesses:
        for addresses in (row[active] for row, active in zip(access.addresses, access.active, strict=True)):
            if access.space == "global":
                counts["loaded sectors" if access.kind == "load" else "stored sectors"] += len(set(addresses // 32))
            elif access.space == "shared":
                counts["wavefronts"] += max(Counter(word % 32 for word in set(addresses // 4)).values())
    return counts


def described(bench, name, variant, n=N):
    return Appraiser(bench.store.get).appraise(bench.build(name, variant), Sample("", bench.recording(call(n)), 1))


@pytest.mark.parametrize("name", ["rows", "columns", "nests", "gathers", "branches", "transposes"])
@pytest.mark.parametrize("variant", [recipe(passes=""), recipe(no_alias=True, options={"unroll-count": 4})])
def test_a_sample_counts_what_a_trace_shows(sampled, name, variant):
    built, memory = sampled.build(name, variant), RecordedMemory(sampled.recording(call()), sampled.store.get)
    sampler = Sampler(Listing(built.ptx, built.candidate.symbol))
    (counts,) = sampler.sample(memory, (2, 1, 1), (64, 1, 1), (1, 0, 0), range(1, 2))
    expected = traffic(sampled.run(name, call(), variant, warps=[Warp(1, 1)]).traces[0])
    # Turns that are skipped are taken to straddle sectors as the last one did.
    assert expected and {kind: counts[kind] for kind in expected} == pytest.approx(expected, rel=0.05)


def test_a_billion_turns_are_counted_without_running_them(sampled):
    short, long = (described(sampled, "nests", ORIGINAL, n).features["slots"] for n in (6000, 60_000))
    assert long / short == pytest.approx(100, rel=0.02) and long > 1e9


def test_a_loop_that_never_ends_is_declined(sampled):
    appraisal = described(sampled, "polls", ORIGINAL)
    assert not appraisal.features and "runs too long" in appraisal.obstacle


def test_the_analytical_time_follows_coalescing_and_aliasing(sampled):
    def time(name, variant):
        return described(sampled, name, variant).features[ANALYTICAL]

    hoisted = recipe(no_alias=True, options={"unroll-count": 16})
    assert time("columns", hoisted) < min(time("rows", hoisted), time("columns", ORIGINAL) / 3)

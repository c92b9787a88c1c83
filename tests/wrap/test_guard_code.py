"""The generated guard, compiled against a stand-in for the CUDA runtime, decides as the search expects."""

import itertools
from pathlib import Path

import pytest

from passsearch import toolchain
from passsearch.formats.guard import Guard
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.admission import launched, maps_of, refusal
from passsearch.guard.source import GuardedVariant, guard_source
from tests.project import PROGRAMS, Project
from tests.recordings import word

# As in mock_runtime.cpp.
BUFFERS = [(0x1000, "device"), (0x2000, "device"), (0x4000, "managed"), (0x6000, "mapped"), (0x8000, "pinned")]
GUARD = Guard.model_validate({
    "block": (128, 1, 1),
    "reshape": (256, 1, 1),
    "coarsen": (3, 1, 1),
    "ranges": [{"parameter": 4, "size": 4, "least": -4, "greatest": 8, "multiple": 2}],
    "scalars": [{"parameter": 3, "size": 4, "value": -7}],
    "aligned": [{"parameter": 0}],
    "disjoint": [
        {"parameter": 0, "written": True, "extent": (-4, 0x20)},
        {"parameter": 1, "forward": True},
        {"parameter": 2, "extent": (0, 0x10)},
    ],
    "premises": {"max_grid_x": 100, "small": [{"parameter": 4, "size": 4}]},
    "keeps_occupancy": True,
})  # fmt: skip
GOOD = (6, 128, 0x1000, 0x4000, 0x4000, -7, 2)


@pytest.fixture(scope="module")
def decide(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("guard"))
    project.write("guard.cpp", guard_source([GuardedVariant("k", "k__passsearch_0", "sm_90", GUARD)]))
    include = Path(toolchain.find_toolkit(), "include")
    project.run("c++", "-O1", f"-I{include}", "guard.cpp", PROGRAMS / "mock_runtime.cpp", "-o", "app")

    def run(launches, **environment):
        project.write("launches", "".join(" ".join(map(str, launch)) + "\n" for launch in launches))
        return project.run("./app", env=environment).stdout.splitlines()

    return run


def expected(blocks, threads, *arguments):
    words = [word(value, 8 if index < 3 else 4) for index, value in enumerate(arguments)]
    launch = Launch(grid=(blocks, 1, 1), block=(threads, 1, 1), arguments=words)
    buffers = [{"kind": kind, "address": at, "size": 0x1000, "before": ["0" * 32]} for at, kind in BUFFERS]
    identity = {"name": "k", "unit": "k.cu", "arch": "sm_90", "hash": "0" * 16}
    recording = Recording(kernel=identity, symbol="k", cubin="0" * 32, ordinal=1, launch=launch, buffers=buffers)
    if refusal(GUARD, recording):
        return f"original {blocks} {threads}"
    return f"variant {launched(maps_of(GUARD), launch).grid[0]} 256"


def test_the_guard_and_the_search_agree_on_every_launch(decide):
    addresses = (0, 0x1000, 0x1010, 0x1020, 0x1004, 0x2000, 0x2010, 0x3000, 0x4000, 0x6000, 0x8000)
    launches = list(itertools.product((6, 4, 204), (128,), addresses, addresses, addresses, (-7,), (2, -2)))
    launches += [
        (6, 512, *GOOD[2:]),
        (3, *GOOD[1:]),
        (*GOOD[:5], 7, 2),
        *((*GOOD[:6], value) for value in range(-8, 12)),
    ]
    decisions = decide(launches)
    assert decisions == [expected(*launch) for launch in launches]
    assert 100 < sum(decision.startswith("variant") for decision in decisions) < len(launches) / 2


@pytest.mark.parametrize(
    ("pointers", "premise", "taken"),
    [
        ((0x1000, 0x4000, 0x4000), 1, True),  # Two that are only read may overlap.
        ((0x1000, 0, 0), 1, True),
        ((0x1000, 0x1010, 0), 1, False),
        ((0x1000, 0x2000, 0), 1, True),  # At the end of the first, but proved to be used forwards.
        ((0x1000, 0x2000, 0), -1, False),  # That proof's premise fails.
        ((0x1000, 0, 0x1020), 1, True),  # One allocation, but their extents do not meet.
        ((0x1000, 0, 0x1010), 1, False),
        ((0x1020, 0, 0x1010), 1, False),
        ((0x2000, 0x1000, 0), 1, False),  # It may be the end of the second's allocation.
        ((0x1000, 0x6000, 0), 1, False),
        ((0x1000, 0x3000, 0), 1, False),  # In no allocation.
    ],
)
def test_pointers(decide, pointers, premise, taken):
    assert decide([(6, 128, *pointers, -7, 2 * premise)]) == ["variant 1 256" if taken else "original 6 128"]


@pytest.mark.parametrize(
    "situation",
    ["PASSSEARCH_DISABLE", "MOCK_OTHER_GPU", "MOCK_CAPTURING", "MOCK_LOWER_OCCUPANCY", "MOCK_VARIANT_FAILS"],
)
def test_the_original_runs(decide, situation):
    assert decide([GOOD]) == ["variant 1 256"]
    assert decide([GOOD], **{situation: "1"}) == ["original 6 128"]

"""The generated guard decides as the search expects, and needs every one of its checks to do so."""

import itertools
from collections import Counter

import pytest

from passsearch.formats.guard import Guard
from passsearch.guard.admission import conditions_of, maps_of, refusal
from passsearch.guard.conditions import Condition
from passsearch.guard.launch_maps import LaunchMap
from passsearch.guard.log import read_refusals
from tests.guard import mocked
from tests.guard.mutants import with_mutants
from tests.project import Project

ADDRESSES = (
    0,
    0xFF0,
    0x1000,
    0x1010,
    0x1020,
    0x1FF0,
    0x2000,
    0x2010,
    0x3000,
    0x4000,
    0x6000,
    0x6020,
    0x7FF0,
    0x8000,
    0xA000,
)


def grid_of(**values):
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def pointers(*listed, **fields):
    return {"disjoint": [{"parameter": index, **pointer} for index, pointer in enumerate(listed)], **fields}


def named(field, name, **options):
    return {field: [{"name": name, "options": options}]}


SHAPES = grid_of(gx=(1, 4, 6), gy=(1, 3, 4), gz=(1, 2), bx=(16, 32), by=(1, 2), bz=(1, 2))
LARGE = grid_of(gx=(2,), gy=(65_534, 65_538), gz=(2,), bx=(32,), by=(1, 8), bz=(2,))
PAIRS = grid_of(a=ADDRESSES, b=ADDRESSES)
PREMISES = {"max_grid_x": 4, "small": [{"parameter": 4, "size": 4}]}
ATTRIBUTES = grid_of(
    attribute=(0, mocked.COOPERATIVE, mocked.CLUSTER, mocked.PROGRAMMATIC, mocked.EVENT, mocked.PRIORITY),
    value=(0, 1, 2),
)
# From 0 to `n` bytes, and from `m` to 0x20.
FORMULAS = "const:64:0:0 arg:32:4:0 join:64:0:1 arg:32:3:0 const:64:32:32 join:64:3:4"
# From 0 to the launch's threads along x.
THREADS = "const:64:0:0 grid:32:0 block:32:0 mul:32:1:2 join:64:0:3"
# A guard, and launches on both sides of it.
RULES = {
    "block": ({"block": (32, 2, 1)}, SHAPES),
    "grid": ({"grid": (4, 3, 2)}, SHAPES),
    "large grids": (named("conditions", "large-grids", blocks=12), SHAPES),
    "scalar": ({"scalars": [{"parameter": 3, "size": 4, "value": -7}]}, grid_of(m=(-7, 7, 0))),
    "range": (
        {"ranges": [{"parameter": 4, "size": 4, "least": -4, "greatest": 8, "multiple": 2}]},
        grid_of(n=range(-8, 12)),
    ),
    "aligned": ({"aligned": [{"parameter": 0}, {"parameter": 1}]}, grid_of(a=(0, 8, 16), b=(4, 32))),
    "regroup": ({"reshape": (64, 2, 2)}, SHAPES + LARGE),
    "divide": ({"coarsen": (2, 2, 2)}, SHAPES + LARGE),
    "both": ({"reshape": (64, 2, 2), "coarsen": (2, 2, 2)}, grid_of(gx=(2, 4), gy=(2, 4), gz=(2, 4))),
    "fixed": ({"grid": (4, 1, 1), "launch": {"grid": (8, 1, 1), "block": (16, 1, 1), "shared_bytes": 128}}, SHAPES),
    "null": (named("conditions", "null", parameter=1), grid_of(b=(0, 1 << 32))),
    "not null": (named("conditions", "null", parameter=1, value=False), grid_of(b=(0, 1 << 32))),
    "float": (named("conditions", "float", parameter=3, size=4, bits=0), grid_of(m=(0, 1, -(1 << 31)))),
    "functor": (
        named("conditions", "functor", variable="parcel", parameter=5, members=[[0, 8], [8, 4]])
        | {"scalars": [{"parameter": 3, "size": 4, "value": 0}, {"parameter": 5, "offset": 8, "size": 4, "value": 7}]},
        grid_of(copy=(0, 8, 16, 8192), member=(6, 7), m=(0, 1)),
    ),
    "cover": (named("launch_maps", "cover", copies=[3, 2, 4]), SHAPES + LARGE + grid_of(shared=(0, 64))),
    "cover with blocks": (
        named("launch_maps", "cover", block=[20, 3, 1]),
        SHAPES + LARGE + grid_of(gx=(1 << 25, 1 << 26), shared=(0, 64)),
    ),
    "widen grid": (named("launch_maps", "widen", part="grid", axis="z", extent=7), SHAPES),
    "widen block": (named("launch_maps", "widen", part="block", axis="z", extent=4), SHAPES),
    "without shared": (named("launch_maps", "without-shared", size=64), grid_of(shared=(0, 64, 128))),
    "unbounded": (pointers({"written": True}, {}), PAIRS),
    "read": (pointers({}, {}, {"written": True}), grid_of(a=ADDRESSES, b=ADDRESSES, c=(0, 0x1000, 0xA000))),
    "read extents": (
        pointers(*[{"extent": (0, 0x10)}] * 2, {"written": True, "extent": (0, 0x10)}),
        grid_of(a=(0x6000, 0x6010), b=(0x7000,), c=(0x1000, 0x6000)),
    ),
    "far": (pointers({"written": True, "far": 0x1000}, {}), PAIRS),
    "extents": (pointers({"written": True, "extent": (-4, 0x20)}, {"extent": (0x10, 0x20)}), PAIRS),
    "before": (pointers({"written": True, "extent": (-0x20, 0x20)}, {}), PAIRS),
    "first extent": (pointers({"written": True, "extent": (0, 0x20)}, {}), PAIRS),
    "second extent": (pointers({"written": True}, {"extent": (0, 0x20)}), PAIRS),
    "formulas": (
        pointers({"written": True, "formula": 2}, {"formula": 5}, formulas=FORMULAS),
        grid_of(a=(0x1000, 0x6000, 0x6FF0), b=(0x1020, 0x2000, 0x6020, 0x7010), m=(0, -4), n=(0, 0x20, 0x21, 0x3000)),
    ),
    "geometry": (
        pointers({"written": True, "formula": 4}, {"formula": 4}, formulas=THREADS),
        grid_of(a=(0x1000,), b=(0x1040,), gx=(1, 2, 3, 1 << 26), bx=(32, 64)),
    ),
    "too wide": (
        pointers(
            {"written": True, "extent": (-(1 << 47), 0x10)},
            {"extent": (0, 1 << 47)},
            {"written": True, "extent": (0, 0x10)},
        ),
        grid_of(a=(0, 0x1000), b=(0, 0x1020), c=(0, 0x1010)),
    ),
    "promised": (
        pointers({}, {"written": True}, {}, is_promised=True),
        grid_of(a=(0, 0x1000, 0x1010), b=(0, 0x1000, 0x8000), c=(0, 0x1000, 0x1010)),
    ),
    "promised extents": (
        pointers({"written": True, "formula": 2}, {"formula": 5}, formulas=FORMULAS, is_promised=True),
        grid_of(a=(0, 0x10, 0x1000), b=(0, 0x1000, 0x1020), m=(0, 32, -(1 << 31)), n=(0, 0x20, 0x21, 0x2000)),
    ),
    "attributes": ({}, ATTRIBUTES),
    "attributes with a map": ({"coarsen": (2, 2, 2)}, [launch | {"gx": 4, "gy": 2, "gz": 2} for launch in ATTRIBUTES]),
    "order": ({"needs_order": True}, ATTRIBUTES),
    "graphs": ({}, grid_of(capturing=(0, 7), attribute=(0, mocked.PRIORITY))),
    "unedited graphs": ({"in_graphs": True, "block": (32, 2, 1)}, grid_of(capturing=(0, 7), by=(1, 2))),
    "forward": (
        pointers({"written": True}, {"forward": True}, premises=PREMISES),
        grid_of(a=(0x1000, 0x2000), b=ADDRESSES, gx=(4, 5), n=(0, -1)),
    ),
}
GUARDS = [Guard(), Guard(keeps_occupancy=True), *(Guard.model_validate(fields) for fields, _ in RULES.values())]
KERNELS = {name: number for number, name in enumerate(("plain", "waiting", *RULES))}

ON = {name: f"kernel={number}" for name, number in KERNELS.items()}
CLUSTERS = "original.cluster=2 variant.cluster=2"
MAPPED = f"{ON['extents']} a=0x6010 b=0x7100"
READ_TWICE = f"{ON['read extents']} twice=1 a=0x6000 b=0x7000"
APART = f"{ON['unbounded']} a=0x1000 b=0x4000"
FUNCTOR = f"{ON['functor']} member=7"
# Each of these lets the variant run, and then one change does not.
REFUSALS = [
    ("", "disable=1"), ("disable=0", "kernel=63"), ("empty", "major=8"), ("", "minor=1"), ("", "device=64"),
    ("", "fail.device=1"), ("", "fail.symbol=1"), ("", "lacks.cuFuncGetAttribute=1"), ("", "fail.launch=1"),
    ("", "fail.original.attributes=1"), ("", "fail.variant.attributes=1"), ("", "bx=0"),
    ("original.threads=4096 variant.threads=4096", "bx=2048"), ("", "original.threads=16"), ("", "variant.threads=16"),
    ("variant.limit=100", "shared=100"), ("", "original.cluster=2"), ("", "original.clustered=1"),
    ("", "original.limit=9 shared=9 fail.limit=1"), ("", "cache=1 fail.cache=1"), ("", "banks=1 fail.banks=1"),
    *(("", f"original.{name}=1 fail.{name}=1") for name in ("carveout", "large", "policy")),
    ("stream=7 capturing=8", "capturing=7"), ("per_thread=1 capturing=7", "capturing=2"),
    ("stream=7", "fail.capturing=1"), ("stream=7", "lacks.cuStreamIsCapturing=1"),
    ("variant.blocks=3 fail.capturing=1", ON["waiting"]),
    *((ON["waiting"], f"fail.{function}.blocks=1") for function in ("original", "variant")),
    (APART, "fail.pointers=1"), (APART, "lacks.cuPointerGetAttributes=1"), (MAPPED, "lacks.cuPointerGetAttribute=1"),
    (MAPPED, "twice=1"), (MAPPED, "sizeless=1"), (MAPPED, "fail.pointers=1"), (f"{READ_TWICE} c=0x1FF8", "c=0x7100"),
    (f"{READ_TWICE} a=0x7000 c=0x7100", "a=0x6000 b=0"), (f"{ON['formulas']} a=0x100000 n=0x40000", "n=0x40001"),
    (f"{FUNCTOR} copy=16", "from=0x1000 copy=16"), (f"{FUNCTOR} copy=16", "from=0x4000 resident=1 copy=16"),
    (f"{FUNCTOR} copy=16", "fail.pointers=1 copy=16"),
    (f"{FUNCTOR} copy=16 member=6 variable=1 copy=16", "variable=0 copy=16"),
    (f"{FUNCTOR} copy=16 member=6 fail.copy=1 copy=16", "fail.copy=0 copy=16"),
    (f"{FUNCTOR} copy=16 from=0x1000 at=12 copy=4", "at=8 copy=4"),
    ("context=0 stream=7", "fail.context=1"), ("", "lacks.cuCtxGetId=1"),
    ("extended=1", "extended=0 cooperative=1"), ("extended=1 per_thread=1", "capturing=2"),
]  # fmt: skip
SCRIPTS = {
    **{f"{usual} launch": "variant" for usual, _ in REFUSALS},
    **{f"{usual} {change} launch": "original" for usual, change in REFUSALS},
    "error=1 launch error=0 launch error=1 launch": "original with an error, variant, variant with an error",
    f"{FUNCTOR} at=8 copy=8 launch at=0 copy=8 at=8 copy=8 launch at=0 copy=4 launch": "original, variant, variant",
    f"{FUNCTOR} copy=16 at=1000000000 copy=8 launch": "variant",
    # The runtime is asked again only in another context: after a reset, or on another device.
    "launch fail.symbol=1 launch context=2 launch": "variant, variant, original",
    "launch context=2 device=1 major=8 launch context=1 device=0 launch": "variant, original, variant",
    "attribute=8 launch": "variant attribute=8",
    # A variant follows what the application sets on the original, before or after its first launch.
    "cache=2 launch": "variant cache=2",
    "launch cache=1 launch cache=0 launch": "variant, variant cache=1, variant cache=0",
    "launch banks=2 launch": "variant, variant banks=2",
    "launch original.carveout=75 launch": "variant, variant carveout=75",
    f"{CLUSTERS} launch original.large=1 launch": "variant, variant large=1",
    f"{CLUSTERS} launch original.policy=2 launch": "variant, variant policy=2",
    "shared=9 launch original.limit=10 launch original.limit=5 launch": "original, variant limit=10, original",
    "launch original.cluster=2 launch original.cluster=0 launch": "variant, original, variant",
    "launch original.clustered=1 launch": "variant, original",
}


@pytest.fixture(scope="module")
def guards(tmp_path_factory):
    source, checks = with_mutants(mocked.source_of(GUARDS))
    return mocked.build(Project(tmp_path_factory.mktemp("guard")), source), checks


def test_every_kind_of_rule_is_among_them():
    rules = {rule.NAME for guard in GUARDS for rule in (*conditions_of(guard), *maps_of(guard))}
    own = (kind for kind in (*Condition.KINDS.values(), *LaunchMap.KINDS.values()) if "passsearch." in kind.__module__)
    assert rules == {kind.NAME for kind in own}


@pytest.mark.parametrize("name", RULES)
def test_cpp_and_python_agree_on_every_launch(guards, name):
    launches = RULES[name][1]
    decisions = guards[0]([mocked.script_of(KERNELS[name], launches)])[0].split(", ")
    assert decisions == [mocked.decided_in_python(GUARDS[KERNELS[name]], launch) for launch in launches]
    assert {decision.split()[0] for decision in decisions} == {"original", "variant"}


@pytest.mark.parametrize(
    ("name", "launch", "is_taken"),
    [
        ("read", {"a": 0x1000, "b": 0x1000, "c": 0xA000}, True),
        ("unbounded", {"a": 0x1000}, True),
        ("unbounded", {"a": 0x1000, "b": 0x1010}, False),
        ("unbounded", {"a": 0x1000, "b": 0x2000}, False),  # The second may be the end of the first's array.
        ("unbounded", {"a": 0x1FF0, "b": 0x4000}, False),  # The first may lie before the second's array.
        ("unbounded", {"a": 0x1000, "b": 0x3000}, False),  # In no allocation.
        ("unbounded", {"a": 0x1000, "b": 0x6000}, False),  # It could be mapped twice.
        ("formulas", {"a": 0x6000, "b": 0x6020, "n": 0x20}, True),
        ("formulas", {"a": 0x6000, "b": 0x6020, "n": 0x21}, False),
        ("promised", {"a": 0x1000, "b": 0x1010}, True),
        ("promised", {"a": 0x1000, "b": 0x1000}, False),
        ("far", {"a": 0x1000, "b": 0x4000}, False),  # The first is used beyond its allocation.
        ("forward", {"a": 0x1000, "b": 0x2000}, True),
        ("forward", {"a": 0x1000, "b": 0x2000, "n": -1}, False),  # That proof's premise fails.
        ("extents", {"a": 0x1010, "b": 0x1020}, True),
        ("extents", {"a": 0x1010, "b": 0x1010}, False),
        ("extents", {"a": 0x1010, "b": 0x8000}, True),  # Pinned memory is only read.
        ("extents", {"a": 0x8010, "b": 0x1000}, False),
        ("extents", {"a": 0x6010, "b": 0x8000}, False),  # It could be what is mapped.
        ("extents", {"a": 0x1FF0, "b": 0x8000}, False),  # Or what follows the first's allocation.
    ],
)
def test_pointers(name, launch, is_taken):
    assert mocked.decided_in_python(GUARDS[KERNELS[name]], launch).startswith("variant") == is_taken


def test_what_the_runtime_and_the_application_can_do(guards):
    assert dict(zip(SCRIPTS, guards[0](SCRIPTS), strict=True)) == SCRIPTS


def test_taking_out_any_check_changes_a_decision(guards):
    run, checks = guards
    suites = [list(SCRIPTS), [mocked.script_of(KERNELS[name], launches) for name, (_, launches) in RULES.items()]]
    right = list(map(run, suites))

    def is_noticed(number):
        return any(run(scripts, MUTANT=str(number)) != found for scripts, found in zip(suites, right, strict=True))

    # Several guards repeat a rule, and one of them is enough.
    noticed = {check for number, check in enumerate(checks) if is_noticed(number)}
    assert len(checks) > 90
    assert "\n".join(sorted(set(checks) - noticed)) == ""


@pytest.mark.parametrize("name", RULES)
def test_the_log_gives_the_reasons_that_a_report_does(guards, name, tmp_path):
    guard, launches, log = GUARDS[KERNELS[name]], RULES[name][1], tmp_path / "log"
    guards[0]([mocked.script_of(KERNELS[name], launches)], PASSSEARCH_LOG=str(log))
    expected = Counter(refusal(guard, mocked.recording_of(launch)) for launch in launches)
    assert f"passsearch: k{KERNELS[name]}: {expected.pop('')} x variant variant\n" in log.read_text()
    assert read_refusals(log) == {f"k{KERNELS[name]}": expected}

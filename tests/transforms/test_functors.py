"""Facts about functors in `__constant__` memory."""

import re
import struct

import numpy as np
import pytest

from passsearch.errors import DeclinedError
from passsearch.formats.recording import FunctorBytes
from passsearch.guard.admission import refusal
from passsearch.guard.reasons import Reason
from passsearch.transforms.choices import Situation
from passsearch.transforms.facts import Functor
from tests.emulate.bench import Call, address, benches_by_compiler, spread
from tests.project import link_flags
from tests.transforms.restructured import recipe_for

TERMS = "functor-scalar:parameter=0,offset=20,size=4,value=8"


@pytest.fixture(scope="module")
def benches(tmp_path_factory, sandbox):
    with benches_by_compiler(tmp_path_factory, sandbox, "functors.cu") as captured:
        yield captured


def sums(source=None, n=100, terms=8):
    """Both arrays lie in one pool."""
    functor = struct.pack("<QQiif", address(0), source or address(0) + 1024, n, terms, 0.5).ljust(4096, b"\0")
    variables = (("parcel", np.frombuffer(functor, np.uint8)),)
    return Call((), (2, 1, 1), reached=(spread(512, np.float32),), variables=variables)


def recorded(bench, call):
    functor, recording = call.variables[0][1][:3072].tobytes().hex(), bench.recording(call)
    return recording.replace(launch=recording.launch.replace(functor=FunctorBytes(variable="parcel", contents=functor)))


def compiled(bench, steps, name="sums"):
    return bench.kernel(name).compile(recipe_for(sums(), steps), bench.sandbox)


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_what_a_search_opens_with_keeps_the_bits_and_is_admitted(benches, compiler):
    bench, call = benches(compiler), sums()
    recording, summary = recorded(bench, call), bench.kernel("sums").summary(bench.sandbox)
    assert (summary.pointers, summary.written, summary.integers) == (((0, 0), (0, 8)), ((0, 0),), ())
    (choice,) = Functor.choices(Situation("sm_90", call.block, [recording.launch], summary))
    openings = [" ".join(str(step.stored) for step in opening.steps) for opening in choice.openings]
    assert [text.count("functor") for text in openings] == [3, 3, 1]
    for text in openings:
        assert bench.written("sums", call, recipe_for(call, text)) == bench.written("sums", call)
        assert not refusal(compiled(bench, text).guard, recording)


def test_a_recording_without_the_functor_is_offered_none(benches):
    bench = benches()
    launch, summary = bench.recording(sums()).launch, bench.kernel("sums").summary(bench.sandbox)
    assert Functor.choices(Situation("sm_90", launch.block, [launch], summary)) == []
    assert refusal(compiled(bench, "functor").guard, bench.recording(sums())) == Reason.FUNCTOR


@pytest.mark.parametrize("name", ["sums", "strides"])
def test_its_pointers_have_extents_and_its_integers_are_checked(benches, name):
    bench = benches()
    general, fixed = (compiled(bench, steps, name).guard for steps in ("functor", f"functor {TERMS}"))
    touching = address(0) + 4 * 100
    assert not refusal(general, recorded(bench, sums(touching, terms=3)))
    assert refusal(general, recorded(bench, sums(touching, n=101))) == Reason.OVERLAP
    assert refusal(fixed, recorded(bench, sums(terms=3))) == "an integer argument differs"


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_the_variant_compares_each_member_and_holds_the_original(benches, compiler):
    bench = benches(compiler)
    variant = compiled(bench, f"functor {TERMS}")
    own, _, fallback = variant.fragment.text.partition("$L__functor_differs:")
    assert re.findall(r"ld.const.u(\d+) %functor_held, \[parcel\+(\d+)\]", own) == [
        ("64", "0"), ("64", "8"), ("32", "16"), ("32", "20")
    ]  # fmt: skip
    assert own.count("st.global") == 1 and own.count("ld.global.nc") == 8
    original = bench.unit.ptx.symbols["sums"].split_entry()[2]
    assert fallback.split() == [*original.split(), "}"]


def test_without_the_step_the_functor_is_left_alone(benches):
    variant = compiled(benches(), "")
    assert "functor" not in variant.fragment.text and not variant.guard.disjoint


@pytest.mark.parametrize(
    ("name", "steps", "reason"),
    [
        ("weighs", "functor", "no pointer"),
        ("sums", TERMS, "no 4-byte integer"),
        ("sums", "functor jam:x=2", "keeps the"),
    ],
)
def test_what_is_declined(benches, name, steps, reason):
    with pytest.raises(DeclinedError, match=reason):
        compiled(benches(), steps, name)


@pytest.mark.parametrize(
    ("compiler", "flags", "bundles"),
    [("nvcc", (), True), ("nvcc", ("-rdc=true", "--default-stream=per-thread"), False), ("clang", (), False)],
)
def test_a_release_sends_the_copies_through_its_guard(project, compiler, flags, bundles):
    project.add("functors.cu")
    project.capture("-c", "functors.cu", *flags, compiler=compiler)
    project.passsearch("pin", "^sums", "--no-alias", "--step", "functor", *["--bundle"] * bundles)
    words = ("functors.cu", "-o", "app", *flags, *link_flags(compiler))
    assert project.release(*words, compiler=compiler).stderr == ""
    code = project.run("objdump", "-d", "app").stdout
    called = set(re.findall(r"call .*<passsearch_guard_(copy\w*|register_variable)>", code))
    suffix = "_per_thread" * bool(flags)
    assert called == {"register_variable", f"copy{suffix}", f"copy_later{suffix}"}
    assert (project.root / "app").read_bytes().count(b"sums_and_marks__passsearch_")

"""Odd input gets the right value, or a quick and short error."""

import json
import time

import pytest

from passsearch.errors import FormatError, bounded
from passsearch.evolve.endpoint.replies import advice_in
from passsearch.formats.manifest import Manifest
from passsearch.formats.project.declarations import read_declarations
from passsearch.formats.project.duration import seconds_in
from passsearch.formats.project.settings import Settings
from passsearch.workflow.demo import MEASURED
from passsearch.workflow.merging import merge
from tests.project import PROGRAMS, SCALE, Project

LONG = 100_000
BAD_PATTERNS = {
    "repeat": "k{99999999999999999999}",
    "digits": "k{" + "9" * 5000 + "}",
    "nesting": "(" * 5000 + ")" * 5000,
    "flags": "(?a)(?u)k",
}


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("captured"))
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    Manifest().save(project.manifest)
    return project


@pytest.fixture
def quickly():
    start = time.process_time()
    yield
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (5400, "1h30|1h30m|1h 30|1 h 30 min|1.5h|1H30M|90m|90 Minutes|1 hour and 30 minutes|1 hr, 30 mins|1:30:00"),
        (5400, "5400|5.4e3|PT1H30M|30m1h|0-01:30:00"),
        (300, "5 min|5min|5 min.| 5m |5\N{NO-BREAK SPACE}min|300 sec|00:05:00"),
        (150, "2m30|2 min 30|2.5m"),
        (3615, "1h0m15|1h15s"),
        (129600, "1d12|1.5 days|1-12:00:00"),
        (0.5, ".5|0.5s|500ms"),
    ],
)
def test_durations(seconds, spellings):
    assert {text: seconds_in(text) for text in spellings.split("|")} == dict.fromkeys(spellings.split("|"), seconds)


@pytest.mark.parametrize(
    "text", ["", "0", "-5m", "1:30", "1,5h", "1 30", "30s5", "1.2.3", "5 months", "h", "inf", "nan", "1e999", "1:75:00"]
)
def test_what_is_ambiguous_or_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a length of time"):
        seconds_in(text)


@pytest.mark.parametrize(("value", "seconds"), [("300", 300), ("1.5", 1.5), ("01:30:00", 5400), ("'5 min'", 300)])
def test_a_budget_in_any_of_tomls_types(project, value, seconds):
    project.write("passsearch.toml", f"[tune]\nbudget = {value}")
    assert seconds_in(Settings.of(project.root).tune.budget) == seconds


@pytest.mark.parametrize("value", ["true", "0", "-3", "inf", "[5]", "2024-01-02"])
def test_a_budget_that_is_no_time(project, value):
    project.write("passsearch.toml", f"[tune]\nbudget = {value}")
    with pytest.raises(FormatError, match=r"tune\.budget: .* not a length of time"):
        Settings.of(project.root)


@pytest.mark.parametrize("kind", BAD_PATTERNS)
@pytest.mark.parametrize("key", ["record.kernel = {}", "verify.ignore = [{}]", "[[parameters]]\nkernel = {}"])
def test_a_bad_pattern_in_the_settings(project, key, kind):
    project.write("passsearch.toml", key.format(f"'{BAD_PATTERNS[kind]}'"))
    with pytest.raises(FormatError, match="not a regular expression"):
        Settings.of(project.root)


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("pin {}", "repeat"), ("show {} --ptx", "nesting"), ("tune --kernel {}", "digits"),
        ("record --kernel {} -- true", "flags"), ("auto --kernel {} -- app", "repeat"),
        ("verify --ignore {} --plain true -- true", "nesting"), ("evolve --kernel {}", "repeat"),
    ],
)  # fmt: skip
def test_a_bad_pattern_on_the_command_line(captured, words, kind):
    error = captured.passsearch(*(word.format(BAD_PATTERNS[kind]) for word in words.split()), status=2).stderr
    assert "not a regular expression" in error and len(error) < 1000


@pytest.mark.parametrize(
    "words", ["pin scale --passes {}", "pin {}", "pin scale --min-blocks {}", "pin scale --{}", "merge {}", "--{}"]
)
def test_a_long_argument_is_not_echoed_whole(captured, words):
    done = captured.passsearch(*(word.format("x" * LONG) for word in words.split()), status=None)
    assert done.returncode and "unexpected" not in done.stderr and len(done.stderr) < 1000


@pytest.mark.parametrize("field", [{"passes": "x" * 10 * LONG}, {"options": {"x " * LONG: 1}}, {"x\n" * LONG: 1}])
def test_a_long_field_is_not_echoed_whole(project, field):
    fields = json.loads(MEASURED.read_text())
    fields["entries"][0]["variants"][0]["recipe"].update(field)
    fields["entries"][0]["kernel"]["unit"] = "k.cu"
    project.write("k.cu", "")
    project.write("passsearch.json", json.dumps(fields))
    error = project.release("-c", "k.cu", status=1).stderr
    assert "passsearch.json" in error and "Restore it" in error and len(error) < 1000


@pytest.mark.parametrize("filler", ["x", "x ", "x\n"])
def test_a_bounded_message_keeps_its_cause_and_remedy(filler):
    message = bounded(f"cannot read {filler * LONG}. Restore it.")
    assert message.startswith("cannot read") and message.endswith("Restore it.") and len(message) < 2000


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        ('{"version": 1, "root": "', '\\"', "cut off"),
        ('{"version": 1, "root": "', '\\"\\\n', "cut off"),
        ("", "<<<<<<< ours\n", "line 2 is out of order"),
        ("<<<<<<< ours\n", "=======\n", "line 3 is out of order"),
        ("<<<<<<< ours\n", "1,\n", "has no end"),
    ],
)
def test_a_large_damaged_manifest_is_refused_at_once(project, quickly, start, filler, cause):
    with pytest.raises(FormatError, match=cause):
        merge(project.manifest, [project.write("other.json", start + filler * 3 * LONG)])


@pytest.mark.parametrize("base", ["", '||||||| base\n"root": "c"\n'])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_conflicts_in_both_of_gits_styles(project, base, ending):
    text = f'{{"version": 1,\n<<<<<<< ours\n"root": "a"\n{base}=======\n"root": "b"\n>>>>>>> theirs\n}}'
    project.manifest.write_bytes(text.replace("\n", ending).encode())
    assert merge(project.manifest, []) == Manifest(root="a")


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "tune = {{ {} = 1 }}"])
def test_a_deep_key_is_refused_at_once(project, quickly, form):
    project.write("passsearch.toml", form.format("a.'b'." * LONG + "c"))
    with pytest.raises(FormatError, match="over 32 parts"):
        Settings.of(project.root)


def test_blank_lines_cost_no_time(project, quickly):
    project.write("passsearch.toml", "\n" * 3 * LONG)
    assert read_declarations(project.root) == []
    assert advice_in("\n" * 3 * LONG + ".\nName: a\nDescription: b\nAdvice: c") == ("a", "b", "c")


def test_a_declaration_right_after_a_byte_order_mark(project):
    text = (PROGRAMS / "tiled.toml").read_text()
    project.write("passsearch.toml", "\ufeff" + text[text.index("[[parameters]]") :])
    assert len(read_declarations(project.root)) == 1

from pathlib import Path

import pytest

import passsearch.project
import passsearch.search.tuner
from passsearch.cli.tuning import auto, record, tune
from passsearch.errors import FormatError
from passsearch.formats.project.settings import Settings

SHARED = r"""
[record]
kernel = "^solve"

[tune]
kernel = "^solve_x"
budget = "1m30s"
rtol = 1e-6
min-share = 0

[verify]
ignore = ['^\d+ ms']
compare = ["out.dat"]
"""


class Called(Exception):
    pass


@pytest.fixture
def arguments_of(project, monkeypatch):
    """What a command passes to its step, which would need a GPU."""

    def stop(*arguments):
        raise Called(*arguments)

    def call(command, *arguments, **options):
        owner = {auto: auto, record: passsearch.project, tune: passsearch.search.tuner}[command]
        monkeypatch.setattr(owner, command.__name__.rpartition(".")[2], stop)
        with pytest.raises(Called) as called:
            command.run(*arguments, **options)
        return called.value.args

    monkeypatch.chdir(project.write("passsearch.toml", SHARED).parent)
    return call


def test_the_file_sets_what_the_command_line_does_not(arguments_of):
    shared = arguments_of(tune)[2]
    assert (shared.kernel, shared.seconds, shared.rtol, shared.min_share) == ("^solve_x", 90, 1e-6, 0)
    given = arguments_of(tune, kernel="", budget="5s", rtol=0.0, min_share=0.5, address="host:1", nodes=3)[2]
    assert (given.kernel, given.seconds, given.rtol, given.min_share, given.nodes) == ("", 5, 0, 0.5, 3)
    assert [arguments_of(record, ["app"], kernel=kernel)[2].kernel for kernel in (None, "k")] == ["^solve", "k"]
    whole = arguments_of(auto, ["app"], ignore=["^t"])[2]
    assert (whole.tuning.seconds, whole.recording.kernel) == (90, "^solve")
    assert (whole.comparison.ignore, whole.comparison.files) == (["^t"], [Path("out.dat")])


def test_an_empty_file_leaves_the_defaults(arguments_of, project):
    project.write("passsearch.toml", "")
    assert (arguments_of(tune)[2].seconds, arguments_of(auto, ["app"])[2].tuning.seconds) == (300, 120)


def test_a_file_from_windows_loads(project):
    project.write("passsearch.toml", "\ufeff" + SHARED.replace("\n", "\r\n"))
    assert Settings.of(project.root).verify.ignore == [r"^\d+ ms"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tune]\nmin_share = 0.1", "tune.min_share is not a setting; the nearest is tune.min-share"),
        ("rtol = 0.1", "the nearest is tune.rtol"),
        ("[tune]\nrtol = '1e-6'", "tune.rtol: it must be a number"),
        ("[tune]\nrtol = true", "tune.rtol: it must be a number"),
        ("[tune]\nrtol = nan", "tune.rtol: "),
        ("[tune]\nbudget = 'soon'", "tune.budget: 'soon' is not a length of time"),
        ("[tune]\nbudget = 5m", "not TOML.*line 2"),
        ("[record]\nkernel = '('", "record.kernel: .* not a regular expression"),
        ('[record]\nkernel = "\\bk"', "single quotes"),
        ("[verify]\nignore = 'time'", "verify.ignore: it must be a list"),
        ("[verify]\ncheck = 'true'", "may not name a command"),
        ("tune = 3", "tune: it must be a table"),
        ("[tolerances]\nkernel = 'k'", r"under \[\[tolerances\]\]"),
        ("[[tolerances]]\nrtol = 0.1", "tolerances.kernel: "),
        ("[[tolerances]]\nkernel = 'k'\natol = -1", "tolerances.atol: "),
        ("[[tolerances]]\nkernel = 'k'\nabs-tol = 1", "the nearest is tolerances.atol"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(project, text, cause):
    project.write("passsearch.toml", text)
    with pytest.raises(FormatError, match=rf"passsearch\.toml: .*{cause}"):
        Settings.of(project.root)

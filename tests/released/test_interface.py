"""Format 1's commands, flags, variables, CMake functions and wrappers all still exist."""

import json
import re
import sys
from pathlib import Path

import pytest

from passsearch.toolchain import INSTALLED
from tests.released.samples import V1, read_json

INTERFACE = read_json(V1 / "interface.json")
REPOSITORY = Path(__file__).parents[2]

# One process runs every command line, since most of a command's time goes to its imports.
EXIT_STATUSES = """
import contextlib, io, json, sys
from importlib.metadata import entry_points

(script,) = entry_points(group="console_scripts", name="passsearch")
statuses = {}
for line in sys.argv[1:]:
    sys.argv = ["passsearch", *line.split()]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            script.load()()
    except SystemExit as ending:
        statuses[line] = ending.code
print(json.dumps(statuses))
"""


def test_every_command_takes_its_flags(project):
    """Flags are parsed before --help ends the command."""
    expected = {}
    for command, flags in INTERFACE["commands"].items():
        # A switch refuses a value that is joined to it, and a flag that needs a value cannot come last.
        valued = " ".join(flag.replace(" ", "=") for flag in flags if " " in flag)
        switches = [flag for flag in flags if " " not in flag]
        expected |= {f"{command} --help {words}": 0 for words in (valued, *switches)}
        expected[f"{command} --help --no-such-flag"] = 2
    assert json.loads(project.run(sys.executable, "-c", EXIT_STATUSES, *expected).stdout) == expected


def test_every_variable_is_read_and_documented():
    sources = (path for path in (REPOSITORY / "passsearch").rglob("*") if path.suffix in (".py", ".hpp", ".cpp"))
    read = {name for path in sources for name in re.findall(r'"(PASSSEARCH_\w+)"', path.read_text())}
    documented = re.findall(r"(?m)^\| `(PASSSEARCH_\w+)", (REPOSITORY / "docs" / "commands.md").read_text())
    assert set(INTERFACE["variables"]) <= read.intersection(documented)


def test_the_cmake_module_defines_its_functions(project):
    checks = (f"if(COMMAND {name})\nmessage({name})\nendif()" for name in INTERFACE["cmake_functions"])
    project.write("list.cmake", "\n".join((f'include("{INSTALLED}/cmake/PassSearch.cmake")', *checks)))
    assert project.run("cmake", "-P", "list.cmake").stderr.split() == INTERFACE["cmake_functions"]


@pytest.mark.parametrize("name", [*INTERFACE["shims"], *INTERFACE["path_wrappers"]])
def test_each_wrapper_runs_the_named_compiler(project, name):
    program = name if name in INTERFACE["shims"] else INSTALLED / "toolchain_wrappers" / name
    assert project.run(program, "reached", env={"PASSSEARCH_COMPILER": "echo"}).stdout == "reached\n"


@pytest.mark.parametrize("flags", [(), ("--manifest=m.json",), ("--manifest", "m.json")])
def test_the_launcher_takes_a_manifest_either_way(project, flags):
    printed = project.run("passsearch-cc", *flags, "sh", "-c", 'echo "$PASSSEARCH_MANIFEST"').stdout
    assert printed == (f"{project.root / 'm.json'}\n" if flags else "\n")

import re

import pytest

from passsearch.errors import DeclinedError, FormatError
from passsearch.formats.project.declarations import read_declarations
from passsearch.formats.project.expression import Expression
from passsearch.formats.recipe import Recipe
from passsearch.search.tilings import valid_combinations
from tests.project import PROGRAMS

DECLARED = (PROGRAMS / "tiled.toml").read_text()


def declared(project, old="", new=""):
    assert old in DECLARED
    project.write("passsearch.toml", DECLARED.replace(old, new))
    return read_declarations(project.root)[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * n - -1", 16),
        ("ceil_div(n, 2) * 10 + n // 2", 43),
        ("min(n, 3) + max(n, 3) % 4", 6),
        ("1 < n <= 7 != 8", 1),
        ("1 < n < 7", 0),
        ("n == 7 or 1 // 0", 1),
        ("not n and 1 // 0", 0),
        ("2 if n > 7\n else 3", 3),
    ],
)
def test_expressions(text, value):
    assert Expression(text).evaluate({"n": 7}) == value


@pytest.mark.parametrize(
    "text", ["", "n / 2", "2 ** n", "1 << n", "1.5", "'a'", "n.real", "abs(n)", "min(n)", "[n][0]", "n in n", "(" * 250]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not an integer expression"):
        Expression(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["TILE"]', '["TILE / 2"]', "parameters.block: 'TILE / 2' is not an integer expression"),
        ("4 * TILE", "4 * TILES", "shared-bytes: '4 * TILES' uses TILES"),
        ("constraints", "constraint", "parameters.constraint is not a setting; the nearest is parameters.constraints"),
        ("[1, 4]", '["1"]', "parameters.values.PER_THREAD: it must be a whole number"),
        ("[1, 4]", "[-1]", "parameters.values.PER_THREAD: Input should be greater"),
        ("PER_THREAD = ", '"A B" = ', "'A B' is not a C identifier"),
        ("{ n = 2 }", "{ n = 2, TILE = 1 }", "TILE is in both values and arguments"),
        ('block = ["TILE"]', "", "parameters.block: Field required"),
        ("[[parameters]]", "[parameters]", "with double brackets"),
    ],
)
def test_a_fault_names_the_file_and_the_key(project, old, new, message):
    with pytest.raises(FormatError, match=f"passsearch.toml: .*{re.escape(message)}"):
        declared(project, old, new)


def test_a_file_without_declarations_is_not_parsed(project):
    project.write("passsearch.toml", "# no parameters\n[tune")
    assert read_declarations(project.root) == []


def test_combinations_are_pruned_by_constraints_and_capacity(project):
    def valid(n, *change):
        return [tuple(values.values()) for values in valid_combinations(declared(project, *change), {"n": n})]

    assert valid(1 << 20) == [(32, 1), (32, 4), (64, 1), (64, 4), (128, 1), (128, 4)]
    assert valid(512) == [(32, 1), (32, 4), (64, 1), (128, 1)]
    assert valid(512, "4 * TILE", "1024 * TILE") == [(32, 1), (32, 4)]
    assert valid(512, "block =", 'registers = "64 * PER_THREAD"\nblock =') == [(32, 1), (64, 1), (128, 1)]
    assert valid(512, "4 * TILE", "4 // (PER_THREAD - 1)") == [(32, 4)]
    with pytest.raises(DeclinedError, match="no combination is valid; most often, the constraint"):
        valid(4)


def test_parameters_belong_to_the_source_route_alone():
    with pytest.raises(ValueError, match="need the source route"):
        Recipe(route="vendor", parameters={"TILE": 1})
    with pytest.raises(ValueError, match="needs parameters, their launch"):
        Recipe(route="source", parameters={"TILE": 1})

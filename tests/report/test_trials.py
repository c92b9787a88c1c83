import csv
import json

import pytest

from passsearch.errors import FormatError, PassSearchError
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.report.html.plot import Plot
from passsearch.report.progress import MAX_POINTS, Progress
from passsearch.report.trials_csv import write_trials
from tests.report.searched import GENERAL, add_search


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_trial_is_a_row(searched):
    assert "1,330 trials" in searched.passsearch("report", "--csv", "t.csv").stdout
    found = rows(searched.root / "t.csv")
    best = max(found, key=lambda row: float(row["speedup"] or 0))
    assert len(found) == 1330
    assert (best["kernel"], best["trial"], best["speedup"]) == ("sized(float*, float const*, int)", "800", "4.0")
    assert Recipe.model_validate(json.loads(best["recipe_json"])) == GENERAL
    searched.passsearch("report", "--csv", "passsearch.json", status=2)


@pytest.mark.parametrize("detail", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", ' =A1,"b"\nc'])
def test_text_is_never_a_formula(searched, detail):
    add_search(searched, searched.kernel("picky"), 2, 1.0, detail)
    write_trials(searched.inventory, Manifest(), searched.root / "t.csv")
    assert rows(searched.root / "t.csv")[0]["detail"] == f"'{detail}"


def test_a_failed_export_leaves_the_old_file(searched):
    for path, cause in ((searched.root, "a folder"), (searched.root / "no" / "t.csv", "No such file")):
        with pytest.raises(PassSearchError, match=f"cannot write .*{cause}"):
            write_trials(searched.inventory, Manifest(), path)
    old = searched.write("out/t.csv", "old")
    with add_search(searched, searched.kernel("stuck"), 2, 1.0).open("a") as store:
        store.write("damaged\n")
    with pytest.raises(FormatError, match="line 3"):
        write_trials(searched.inventory, Manifest(), old)
    assert [file.read_text() for file in old.parent.iterdir()] == ["old"]


def test_a_long_search_is_thinned_evenly_and_keeps_its_best():
    progress, trial = Progress("1x1x1"), Trial(recipe=GENERAL, status="ok")
    for number in range(1, 20_001):
        progress.add(trial.model_copy(update={"speedup": number / 1000}))
    numbers = [number for number, _ in progress.points]
    assert MAX_POINTS / 2 <= len(numbers) <= MAX_POINTS and numbers == list(range(1, 20_001, numbers[1] - 1))
    assert len(progress.records) <= MAX_POINTS and progress.records[-1] == (20_000, 20.0)
    assert Plot.top <= Plot(progress).y(20.0) < Plot(progress).y(0) == Plot.bottom

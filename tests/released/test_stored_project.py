"""Today's commands on a project that format 1 left. Its times are simulated."""

import csv
import gzip
import json

import pytest

from tests.released.samples import RELEASES, V1, needs_the_samples_toolkit, read_json, stored_project


@pytest.fixture
def stored(tmp_path):
    return stored_project(tmp_path)


def output(project, *arguments):
    """A file that cannot be read may cost only a warning."""
    done = project.passsearch(*arguments)
    assert done.stderr == ""
    return done.stdout


@needs_the_samples_toolkit
def test_kernels_lists_every_capture_with_its_share(stored):
    rows = json.loads(output(stored, "kernels", "--json"))
    shares = {row["source"]: row["share"] for row in rows if row["arch"] == "sm_90"}
    assert shares == {"weigh.cu": 0.4, "reverse.cu": 0.4, "columns.mlir": 0.099, "count.cu": 0.001}
    assert {row["source"] for row in rows if row["route"] == "llvm"} == {"weigh.cu", "reverse.cu", "count.cu"}
    assert [row["arch"] for row in rows if "-G" in row["reason"]] == ["sm_80"]


@needs_the_samples_toolkit
def test_the_report_joins_the_manifest_verdicts_trials_and_verification(stored):
    report = json.loads(output(stored, "report", "--json", "--csv", "trials.csv", "--html", "report.html"))
    assert report["projected_speedup"] == pytest.approx(1.734, abs=0.001)
    assert [part["measured_speedup"] for part in report["architectures"]] == [2.0]
    found = {kernel["unit"]: (kernel["trials"], len(kernel["variants"])) for kernel in report["kernels"]}
    assert found == {"reverse.cu": (532, 2), "weigh.cu": (431, 2), "columns.mlir": (0, 1), "count.cu": (12, 0)}
    stores = (stored.root / ".passsearch" / "trials").glob("*.jsonl")
    rows = list(csv.DictReader((stored.root / "trials.csv").read_text().splitlines()))
    assert len(rows) == sum(len(path.read_text().splitlines()) for path in stores) > 0
    assert "simulated GPU" in (stored.root / "report.html").read_text()


@needs_the_samples_toolkit
def test_the_stored_captures_still_compile_to_the_manifests_variants(stored):
    (stored.root / "passsearch.variants").rename(stored.root / "set aside")
    assert "(3) are current" in output(stored, "check")
    assert output(stored, "show", ".", "--ptx").count(".entry") == 5


def test_evolve_shows_its_tree_and_applies_its_patch(stored):
    printed = output(stored, "evolve", "--kernel", "weigh")
    assert "weigh-3ea7189a-2: wrong" in printed and "1.95 times" in printed
    output(stored, "evolve", "--kernel", "weigh", "--apply")
    (result,) = stored.root.glob(".passsearch/evolutions/*/result.json")
    assert (stored.root / "weigh.cu").read_text() == read_json(result)["source"] + "\n"


def test_a_training_set_still_trains(stored):
    output(stored, "model", "train", "trials.json.gz", "--save-trials", "again.json.gz", "-o", "model.json.gz")

    def tables(name):
        return {t["kernel"]: t for t in json.loads(gzip.decompress((stored.root / name).read_bytes()))["tables"]}

    assert tables("again.json.gz") == tables("trials.json.gz")


def test_merging_loses_and_changes_no_variant(project):
    files = [RELEASES / name / "passsearch.json" for name in ("nvcc", "clang")] + [V1 / "project" / "passsearch.json"]
    output(project, "merge", *files)

    def variants(*paths):
        entries = (entry for path in paths for entry in read_json(path)["entries"])
        return {json.dumps({**e, "variants": v}, sort_keys=True) for e in entries for v in e["variants"]}

    assert variants(project.manifest) == variants(*files)


def test_the_skill_library_is_listed_and_exported_under_its_ids(project, library):
    library.write_bytes((V1 / "skills.json").read_bytes())
    ids = ["1aa333ac", "a317a97f", "f1d553f3"]
    listed = {skill["id"]: skill["name"] for skill in json.loads(output(project, "skills", "list", "--json"))}
    assert [listed[name] for name in ids] == [skill["name"] for skill in read_json(library)["skills"]]
    output(project, "skills", "export", "exported.json", *ids)
    assert read_json(project.root / "exported.json") == read_json(V1 / "skills.json")

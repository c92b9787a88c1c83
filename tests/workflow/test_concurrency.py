"""Commands that change one file at the same time lose nothing, and leave nothing beside it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from passsearch.formats.bundle import Bundle
from passsearch.formats.locking import locked
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.formats.skill import Library
from passsearch.search.entries import revise_entry
from passsearch.skills.library import STARTER, editing
from passsearch.workflow.demo import MEASURED
from passsearch.workflow.merging import merge
from tests.project import SCALE


def at_once(work, count=6):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def test_merges_through_any_name_of_the_manifest(project):
    entry = json.loads(MEASURED.read_text())["entries"][0]
    for index in range(6):
        entries = [{**entry, "kernel": {**entry["kernel"], "name": f"k{index}_{n}"}} for n in range(20)]
        project.write(f"in/{index}.json", json.dumps({"version": 1, "entries": entries}))
    link = project.root / "in" / "link.json"
    link.symlink_to(project.manifest)
    at_once(lambda index: merge((project.manifest, link)[index % 2], [project.root / "in" / f"{index}.json"]))
    assert len(project.entries()) == 120
    assert sorted(os.listdir(project.root)) == ["in", "passsearch.json", "passsearch.toml"]


def test_pins_and_their_bundle(project):
    project.write("k.cu", "".join(SCALE.replace("scale", f"k{index}") for index in range(6)))
    project.capture("-c", "k.cu")
    before = set(os.listdir(project.root))
    at_once(lambda index: project.passsearch("pin", f"^k{index}", "--no-alias", *["--bundle"] * (index % 2)))
    entries, bundle = Manifest.load(project.manifest).entries, Bundle(project.manifest)
    assert len(entries) == 6
    assert set(bundle.folder.iterdir()) == {bundle.path(entry.kernel.hash, entry.variants[0]) for entry in entries}
    assert set(os.listdir(project.root)) - before == {"passsearch.json", "passsearch.variants"}


def test_searches_of_one_kernel(project):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    inventory, kernel = project.inventory, project.kernel("scale")
    variant = Manifest.load(MEASURED).entries[0].variants[0]

    def add(index):
        new = variant.replace(recipe=variant.recipe.replace(options={"unroll-count": index + 1}))
        revise_entry(project.manifest, inventory, kernel, lambda old: [*old, new])

    at_once(add, 16)
    assert len(project.entries()[0]["variants"]) == 16


def test_lessons_of_several_searches(library):
    skill = Library.load(STARTER).skills[0]

    def win(_):
        with editing() as skills:
            skills[skill.id] = skills[skill.id].replace(wins=skills[skill.id].wins + 1)

    at_once(win)
    assert [found.wins for found in Library.load(library).skills] == [skill.wins + 6]
    assert list(library.parent.iterdir()) == [library]


def test_a_trial_that_is_still_being_written_is_not_taken_for_torn(tmp_path):
    store, trial = TrialStore(tmp_path / "trials.jsonl"), Trial(recipe=Recipe(route="vendor"), status="ok")
    line = json.dumps(trial.fields()) + "\n"
    with ThreadPoolExecutor(1) as pool, locked(store.path):
        store.path.write_text(line[:10])
        with pytest.raises(TimeoutError):
            pool.submit(store.append, trial).result(0.2)
        store.path.write_text(line)
    assert list(store) == [trial, trial]

import json
import math
import random

import pytest

from passsearch.formats.skill import Change, Library, Skill, Verification
from passsearch.skills.library import (
    STARTER,
    admit,
    editing,
    library_path,
    load_skills,
    note_outcomes,
    serves_searches,
    usable_skills,
)
from passsearch.skills.retrieval import bm25, retrieve
from passsearch.skills.selector import Brief, gradient, leave_one_out, pick_set, trained


def skill(kernel="k", tags=("loop",), **change):
    seen = Verification(gpu="none", arch="sm_90", unit="k.cu", kernel=kernel, speedup=2)
    fields = {"name": "[bold]name\x1b[2J", "description": "text", "tags": dict.fromkeys(tags, 1), "verified": (seen,)}
    return Skill(change=Change(**change), **fields)


def test_duplicates_merge_losers_retire_and_new_evidence_revives():
    skills, first = {}, skill(no_alias=True)
    for new in (first, first, skill("other", ("loop", "fp64"), no_alias=True)):
        admit(skills, new)
    assert [(found.tags, len(found.verified)) for found in skills.values()] == [({"loop": 2, "fp64": 1}, 2)]
    for search in range(15):
        note_outcomes(skills, {first.id} if search == 7 else set(), [first.id])
    assert retrieve(skills.values(), ["loop"], "recipe")
    note_outcomes(skills, set(), [first.id])
    admit(skills, first)
    assert not retrieve(skills.values(), ["loop"], "recipe")
    admit(skills, skill("third", no_alias=True))
    assert retrieve(skills.values(), ["loop"], "recipe")


def test_bm25_prefers_rare_terms():
    scores = bm25([{"loop": 1, "spills": 1}, {"loop": 1, "fp32": 1}, {"loop": 1, "fp32": 1}], ["spills", "fp32"])
    assert scores == pytest.approx([math.log(1 + 2.5 / 1.5), *2 * [math.log(1 + 1.5 / 2.5)]])


def test_the_gradient_is_that_of_the_log_probability_times_the_advantage():
    assert leave_one_out([1, 4, 0, 1]) == pytest.approx([-2 / 3, 10 / 3, -2, -2 / 3])
    logits = {"a": 0.3, "b": -1.0, "c": 1.2}

    def log_probability(changed):
        a, b, c = (math.exp(logit + 1e-6 * (name == changed)) for name, logit in logits.items())
        return math.log(b / (a + b + c) * a / (a + c))

    slopes = {name: 2 * (log_probability(name) - log_probability("")) / 1e-6 for name in logits}
    assert gradient(logits, [[], ["b", "a"]], [1, 3]) == pytest.approx(slopes, rel=1e-4)


def test_the_selector_learns_which_skill_suits_which_trait():
    skills, chance = [skill(max_registers=32 + number) for number in range(6)], random.Random(0)
    helpful = {"fp32": skills[0].id, "fp64": skills[1].id}

    def logits(trait):
        return Brief((trait,), tuple((known, 1.0) for known in skills)).logits

    for trait in 40 * [*helpful]:
        sets = [(), *(pick_set(logits(trait), chance) for _ in range(3))]
        moves = gradient(
            logits(trait), sets, [2 if helpful[trait] in picked else 1 - len(picked) / 5 for picked in sets]
        )
        skills = [trained(known, [trait], moves[known.id]) for known in skills]
    assert {trait: max(logits(trait), key=logits(trait).get) for trait in helpful} == helpful


def test_the_starter_library_was_verified_on_a_gpu_and_is_not_copied(library):
    shipped = Library.load(STARTER).skills
    assert len({found.id for found in shipped}) == len(shipped) > 20
    assert all("H100" in seen.gpu and seen.speedup >= 1.03 for found in shipped for seen in found.verified)
    with editing() as skills:
        note_outcomes(skills, set(), [shipped[0].id])
    assert [found.id for found in Library.load(library).skills] == [shipped[0].id] and len(load_skills()) == len(
        shipped
    )


def test_a_damaged_library_costs_a_search_only_its_skills_and_is_not_overwritten(project, library, capsys):
    library.write_text('{"version": 1, "skills": [')
    assert usable_skills() == {} and "no skills are used" in capsys.readouterr().err
    Library(skills=[skill(aligned=True)]).save(project.root / "team.json")
    assert str(library) in project.passsearch("skills", "import", "team.json", status=1).stderr
    assert library.read_text() == '{"version": 1, "skills": ['


def test_skills_travel_between_libraries(project, library):
    own, elsewhere = skill(max_registers=33), {"PASSSEARCH_SKILLS": str(project.root / "new" / "other.json")}
    Library(skills=[own]).save(library)
    shown = project.passsearch("skills", "show", own.id[:6]).stdout
    assert "[bold]name?[2J" in shown and "2.00x on k in k.cu" in shown
    notes = project.write("notes.txt", "mine")
    project.passsearch("skills", "export", "notes.txt", status=1)
    project.passsearch("skills", "export", "team.json")
    assert "New skills: 1 of" in project.passsearch("skills", "import", "team.json", env=elsewhere).stdout
    listed = json.loads(project.passsearch("skills", "list", "--json", env=elsewhere).stdout)
    assert [found["change"] for found in listed if found["id"] == own.id] == [{"max_registers": 33}]
    team = project.root / "team.json"
    team.write_text(team.read_text().replace('"max_registers": 33', '"passes": "print"'))
    assert "allow-list" in project.passsearch("skills", "import", "team.json", status=1).stderr
    assert notes.read_text() == "mine"


@pytest.mark.parametrize(("setting", "is_used"), [("", False), ("off", False), ("on", True), ("mine.json", True)])
def test_changes_to_recipes_are_used_only_when_asked_for(monkeypatch, setting, is_used):
    monkeypatch.setenv("PASSSEARCH_SKILLS", setting)
    assert serves_searches() == any(found.change for found in usable_skills().values()) == is_used
    assert library_path().name == ("mine.json" if setting == "mine.json" else "skills.json")

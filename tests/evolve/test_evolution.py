"""The whole loop with real compilers. Rewrites really run, on the CPU executor; their times are simulated."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from passsearch.evaluate.statistics import estimate
from passsearch.evolve.checks import examiner
from passsearch.evolve.inner_search import InnerSearch
from passsearch.formats.results.evolution import Result
from passsearch.formats.results.profile import Profile, ProfileRow
from passsearch.formats.results.trials import TrialStore
from passsearch.skills.library import load_skills
from tests.evolve import rewrites
from tests.evolve.emulated import add_launch
from tests.evolve.rewrites import GOOD, kernel, reply
from tests.evolve.server import completion, serving

SUMMARY = "Name: Sum in a register\nDescription: For a store in a loop.\nAdvice: Load once, add up, store once."


def steps(project, role="rewrite"):
    every = map(json.loads, (project.root / "steps.jsonl").read_text().splitlines())
    return [step for step in every if step["role"] == role]


def test_bad_rewrites_come_through_files_and_none_gets_into_the_source(project, weigh, evolve):
    assert "no default model" in evolve(status=2)
    bad = [
        *rewrites.SUBTLE.values(),
        (rewrites.OUT_OF_BOUNDS, "fault", "lies in no buffer"),
        (rewrites.HANGING, "hang", ""),
        (rewrites.HOST_CODE, "refused", "more than whole functions"),
        (kernel(rewrites.SUM + "  y[i] = unrecorded = sum;\n"), "refused", "uses unrecorded"),
        (kernel("  y[i] = ;\n"), "compile-error", "expected an expression"),
        (rewrites.ORIGINAL.replace("{", "{ // As before."), "repeat", "original"),
    ]
    evolve("--export-prompts", "files", "--width", len(bad))
    prompts = sorted((project.root / "files").iterdir())
    assert "no reply" in evolve("--import-replies", "files", status=1)
    for prompt, (source, _, _) in zip(prompts, bad, strict=True):
        prompt.with_name(prompt.name.replace("prompt", "reply")).write_text(reply(source, "An idea."))
    before = (project.root / "k.cu").read_text()
    options = ("--trajectories", "steps.jsonl", "--export-prompts", "next", "--width", 1, "--apply")
    assert "no rewrite to apply" in evolve("--import-replies", "files", *options, status=1)
    found = sorted(steps(project), key=lambda step: step["name"])
    assert [step["fate"] for step in found] == [fate for _, fate, _ in bad]
    assert all(words in step["detail"] and not step["reward"] for step, (_, _, words) in zip(found, bad, strict=True))
    assert (project.root / "k.cu").read_text() == before
    (later,) = (path.read_text() for path in (project.root / "next").iterdir())
    assert "An idea. Result: " in later and prompts[0].read_text().startswith(later[: later.index("# Diagnosis")])
    assert "A compiler search has looked" in later
    assert "Its best recipe has 1." in later and "Its best recipe" not in prompts[0].read_text()


def test_a_leader_whose_fresh_runs_are_disturbed_leaves_the_patch_to_the_next(project, weigh, evolve, monkeypatch):
    idle_loads = "  for (int j = 0; j < 16; j++) sum = *(volatile const float*)x == -1e30f ? y[i] : sum;\n"
    evolve("--export-prompts", "files", "--width", 2)
    prompts = sorted((project.root / "files").iterdir())
    for prompt, source in zip(prompts, (GOOD, kernel(rewrites.SUM + idle_loads + "  y[i] = sum;\n")), strict=True):
        prompt.with_name(prompt.name.replace("prompt", "reply")).write_text(reply(source))
    evolve("--import-replies", "files")
    (path,) = project.workspace.evolutions.glob("*/result.json")
    leader = Result.load(path)
    assert leader.source == GOOD

    def disturbed(races, weights):
        if races[0].candidate[0] <= leader.plain.microseconds:
            races = [replace(race, candidate=race.baseline) for race in races]
        return estimate(races, weights)

    monkeypatch.setattr(examiner, "estimate", disturbed)
    monkeypatch.setattr(InnerSearch, "confirm", lambda *_: None)
    evolve("--import-replies", "files")
    assert idle_loads in Result.load(path).source


def test_a_prompt_tells_what_was_declined_and_how_far_the_limit_is_with_no_gpu(project, evolve):
    def prompt(body, **settings):
        project.write("k.cu", kernel(body))
        project.capture("-c", "k.cu")
        key, launch = project.kernel("weigh").identity.key, {"grid": (16, 1, 1), "block": (64, 1, 1)}
        arguments = np.zeros(1024, "f"), np.ones(1024, "f"), np.int32(1024)
        add_launch(project, "weigh", *launch.values(), *arguments, **settings)
        row = ProfileRow(symbol="weigh", kernel=key, launches=2, nanoseconds=82_000, **launch)
        profile = Profile(command=("app",), gpu="NVIDIA H100 80GB HBM3", rows=(row,))
        profile.save(project.workspace.profiles / "run.json")
        evolve("--export-prompts", key, "--width", 1)
        return next((project.root / key).iterdir()).read_text()

    fenced = prompt(rewrites.SUM + "  y[i] = sum;\n  __threadfence();\n")
    assert re.search(r"Declined `jam` \(runs so many.* and `stage` .*: it has fences", fenced)
    assert "Argument 3 is 1024." in fenced
    # 2 million operations at 67 a picosecond and a launch's microsecond, against 41 microseconds.
    assert "it takes 40 times as long as the GPU's arithmetic limit allows" in fenced
    assert "A compiler search will look at this version" in fenced and "largest L1 cache" not in fenced
    cached = prompt(rewrites.SUM + "  y[i] = sum;\n", cache_config=2)
    assert "Declined" not in cached and "largest L1 cache" in cached


def test_an_endpoint_gives_a_patch_and_a_proved_skill_across_a_failure(project, weigh, evolve, monkeypatch):
    monkeypatch.setenv("PASSSEARCH_API_KEY", "key-for-this-test-only")
    is_up = [False]

    def model(body):
        prompt = body["messages"][0]["content"]
        if "Name: a few words" in prompt:
            return completion(SUMMARY) if is_up[0] else (401, {}, "expired")
        if "Apply the skill" in prompt or ("gain most" in prompt and "came about" not in prompt):
            return completion(reply(GOOD, "Echo key-for-this-test-only."))
        return (400, {}, "too long") if "came about" in prompt and "less work" in prompt else completion("I", "length")

    with serving(model) as (url, requests):
        options = ("--endpoint", url, "--model", "scripted", "--width", 2, "--selection", "greedy")
        printed = evolve(*options, "--generations", 3, status=1)
        assert "status 401" in printed and "times as fast as the tuned original" in printed
        is_up[0], asked = True, len(requests)
        evolve(*options, "--generations", 2, "--trajectories", "steps.jsonl")
    # It resumes with the one request that failed.
    assert "Name: a few words" in requests[asked]["messages"][0]["content"]
    (skill,) = (skill for skill in load_skills().values() if skill.scope == "text")
    assert skill.body == "Load once, add up, store once." and "store-in-loop" in skill.tags
    first, second = (step for step in steps(project) if step["parent"] == "original")
    assert (first["fate"], second["fate"]) == ("ok", "cut-off") and first["advantage"] == -second["advantage"] > 1
    assert "the endpoint did not take its prompt" in [step["detail"] for step in steps(project)]
    assert [step["reward"] for step in steps(project, "summarise")] == [first["reward"]] and steps(project, "select")
    assert not any(b"key-for" in path.read_bytes() for path in project.root.parent.rglob("*") if path.is_file())

    evolve("--export-prompts", "files", "--width", 2)
    assert all("Its best recipe has" in path.read_text() for path in (project.root / "files").iterdir())
    assert [skill.body in path.read_text() for path in sorted((project.root / "files").iterdir())].count(True) == 1

    (folder,) = project.workspace.evolutions.iterdir()
    result, source = Result.load(folder / "result.json"), project.root / "k.cu"
    assert result.plain.error == 0 and result.plain.other_launches == 2 and result.variant and result.gain > 1.5
    original = source.read_text()
    assert rewrites.ORIGINAL in original
    source.write_text(original + "// edited\n")
    assert "has changed" in evolve("--apply", status=1)
    source.write_text(original)
    evolve("--apply")
    assert source.read_text() == original.replace(rewrites.ORIGINAL, GOOD)
    project.capture("-c", "k.cu")
    assert project.kernel("weigh").identity == result.rewritten
    (store,) = project.workspace.trials.glob(f"{result.rewritten.key}.64x1x1.*.jsonl")
    assert [trial.recipe for trial in TrialStore(store)] == [result.variant.recipe]


@pytest.mark.skipif("TEST_ENDPOINT" not in os.environ, reason="needs a local server; see docs/evolve.md")
def test_a_real_small_model_is_asked_and_its_bad_rewrites_are_turned_down(project, weigh, evolve):
    server = ("--endpoint", os.environ["TEST_ENDPOINT"], "--model", os.environ["TEST_MODEL"], "--timeout", "15m")
    printed = evolve(*server, "--generations", 2, "--width", 3, "--reply-tokens", 250, "--trajectories", "steps.jsonl")
    found = steps(project)
    print(printed, *(step["reply"] for step in found), sep="\n-----\n")
    assert len(found) == 6 and all(step["reply"] for step in found) and "Tokens spent: 0" not in printed
    assert any(step["fate"] != "ok" for step in found) and rewrites.ORIGINAL in (project.root / "k.cu").read_text()

"""The search benchmark's arithmetic, on made-up runs."""

from benchmarks import projects
from benchmarks.search.figures import summarise, trials_to_goal
from benchmarks.starter_skills import teachers_among
from passsearch.formats.skill import Library
from passsearch.skills.library import STARTER


def run(budget=160, wall=160, **speedups):
    return {"budget": budget, "wall_seconds": wall, "first_trial_seconds": 9, "candidates": 800, "speedups": speedups}


def test_the_summary_has_only_the_figures_that_were_measured():
    seeds = {"runs": [run(a=4, b=1), run(wall=176, a=2, b=1.1)], "best_known": {"a": 5}}
    assert summarise({"seeds": seeds}) == {"worst_of_seeds": 0.4, "wall_over_budget": 1.1}
    skills = {"runs": [], "trials": {"a": {"with": 10, "without": 80}, "b": {"with": 20, "without": 10}}}
    rows = {"start": {"runs": [run(60, 63)]}, "suite": {"runs": [run(20, 90)]}, "skills": skills}
    expected = {"first_trial_seconds": 9, "wall_over_budget": 1.05, "trials_per_second": 40, "skills_ratio": 0.5}
    assert summarise(rows) == expected


def test_a_search_that_misses_the_goal_counts_as_all_trials_and_a_kernel_with_no_gain_not_at_all():
    runs = {"with": [{"a": [1, 3, 1, 1], "flat": [1]}], "without": [{"a": [1, 0, 2.8, 2], "flat": [1.01]}]}
    assert trials_to_goal(runs) == {"a": {"with": 2, "without": 4}}


def test_trials_that_only_one_side_had_time_for_set_no_goal():
    runs = {"with": [{"a": [1, 1, 2, 1, 9]}], "without": [{"a": [2, 1, 1]}]}
    assert trials_to_goal(runs) == {"a": {"with": 3, "without": 1}}


def test_skills_are_not_judged_on_a_program_that_taught_them():
    teacher = Library.load(STARTER).skills[0].verified[0].unit.partition("/")[0]
    assert teachers_among([teacher, "stranger"]) == [teacher]


def test_the_starter_skills_have_seen_no_program_of_the_suite():
    assert teachers_among(project.name for project in projects.suite()) == []

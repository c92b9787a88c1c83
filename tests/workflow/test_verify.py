"""Scripts stand in for the two builds, and write the profile that the recorder would."""

import json

import numpy as np
import pytest
from scipy import stats

from passsearch.evaluate.statistics import ratio_interval
from passsearch.guard.reasons import Reason

SCRIPT = """#!/bin/sh
echo '{{"rows": [{{"symbol": "{symbol}", "grid": [1,1,1], "block": [1,1,1], "launches": 4,
  "nanoseconds": {time}}}]}}' > "$PASSSEARCH_RECORDER_FOLDER/profile.host.1.0.json"
{body}
"""
VARIANT = "_Z1kv__passsearch_0123456789ab"


def verify(project, plain, release, *options, symbol=VARIANT):
    project.write("plain", SCRIPT.format(symbol="_Z1kv", time=9000, body=plain)).chmod(0o755)
    project.write("release", SCRIPT.format(symbol=symbol, time=3000, body=release)).chmod(0o755)
    done = project.passsearch("verify", "--json", "--plain", "./plain", *options, "--", "./release", "a b", status=None)
    result = json.loads(done.stdout)
    assert done.returncode == bool(result["failures"])
    return result


def test_equal_builds_pass_with_their_times(project):
    result = verify(project, 'echo "$0 $1"', 'echo "$0 a b"')
    assert result.pop("wall").keys() == {"speedup", "interval", "plain_s", "release_s"}
    assert result == {
        "speedup": 3.0,
        "interval": None,
        "rounds": 1,
        "failures": [],
        "kernels": [
            {"name": "k()", "plain_us": 9.0, "release_us": 3.0, "launches": 4, "variant_launches": 4, "refusals": {}}
        ],
    }


@pytest.mark.parametrize(
    ("plain", "release", "options", "failure"),
    [
        ("echo time 1", "echo time 2", [], "output differs"),
        ("echo time 1", "echo time 2", ["--ignore", "^time"], None),
        ("echo a", "echo a; echo b", [], "output differs"),
        ("true", "exit 4", [], "status 4"),
        ("echo 1 > out", "echo 2 > out", ["--compare", "out"], "out differs"),
        ("echo 1 > out", "sleep 0.1; echo 1 > out", ["--compare", "out"], None),
        ("echo 1 > out", "true", ["--compare", "out"], "did not write"),
        ("echo PASS 1", "echo PASS 2", ["--check", "grep -q PASS"], None),
        ("echo PASS", "echo FAIL", ["--check", "grep -q PASS"], "check command failed"),
    ],
)
def test_what_counts_as_a_mismatch(project, plain, release, options, failure):
    failures = verify(project, plain, release, *options)["failures"]
    assert [failure in found for found in failures] == [True] if failure else failures == []


def test_a_build_in_which_no_variant_ran_fails(project):
    assert "no variant ran" in verify(project, "", "", symbol="_Z1kv")["failures"][0]


def test_launches_that_ran_the_original_come_with_the_guards_reasons(project):
    line = "echo 'passsearch: k(): 1 x the original, since the block differs' >> $PASSSEARCH_LOG;"
    (kernel,) = verify(project, "", 3 * line, symbol="_Z1kv")["kernels"]
    assert kernel["refusals"] == {"the block differs": 3, Reason.UNSEEN: 1}


SWITCHED = """#!/bin/sh
echo "$PASSSEARCH_DISABLE" >> runs
if [ "$PASSSEARCH_DISABLE" = 1 ]; then symbol={off} time=9000; sleep 0.2; else
  symbol={variant} time=$(echo {times} | cut -d' ' -f$(grep -c 0 runs))
fi
""" + SCRIPT.format(symbol="'$symbol'", time="'$time'", body="BODY").replace("{", "{{").replace("}", "}}")


def switched(project, times, *options, off="_Z1kv", body="true"):
    """One program, whose released kernel takes these times in its runs."""
    project.write("app", SWITCHED.format(off=off, variant=VARIANT, times=times).replace("BODY", body)).chmod(0o755)
    done = project.passsearch("verify", "--json", *options, "--", "./app", status=None, env={"PASSSEARCH_DISABLE": "1"})
    result = json.loads(done.stdout)
    assert done.returncode == bool(result["failures"])
    return result


def test_one_command_runs_with_variants_off_and_on_in_turns(project):
    result = switched(project, "3000 3100 2900", "--repeat", "3", "--min-speedup", "2.5")
    assert (project.root / "runs").read_text().split() == list("100110")
    low, high = result["interval"]
    assert result["failures"] == [] and 2.7 < low < result["speedup"] < high < 3.3
    assert result["kernels"][0]["release_us"] == pytest.approx(3) and min(result["wall"]["plain_s"]) > 0.2


@pytest.mark.parametrize(("times", "repeat"), [("4000", "1"), ("1000 5000 3000", "3")])
def test_a_gain_that_is_small_or_uncertain_fails_the_gate(project, times, repeat):
    (failure,) = switched(project, times, "--repeat", repeat, "--min-speedup", "2.5")["failures"]
    assert "short of --min-speedup 2.5" in failure


def test_a_mismatch_in_a_later_round_ends_the_rounds(project):
    result = switched(project, "1 1 1", "--repeat", "3", body="[ $(wc -l < runs) != 3 ] || echo odd")
    assert result["rounds"] == 2 and "output differs" in result["failures"][0]


def test_variants_that_cannot_be_turned_off_prove_nothing(project):
    assert "in the plain run too" in switched(project, "3000", off=VARIANT)["failures"][0]


@pytest.mark.parametrize("count", [2, 3, 5, 9, 12, 40])
def test_the_interval_is_students_or_a_little_wider(count):
    ratios = np.exp(np.random.default_rng(count).normal(0.2, 0.05, count))
    logs = np.log(ratios)
    wanted = stats.t.interval(0.95, count - 1, logs.mean(), stats.sem(logs))
    assert 1 <= np.ptp(np.log(ratio_interval(ratios))) / np.ptp(wanted) < 1.04

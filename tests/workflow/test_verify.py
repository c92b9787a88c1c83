"""Scripts stand in for the two builds, and write the profile that the recorder would."""

import json

import pytest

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
    assert result == {
        "speedup": 3.0,
        "failures": [],
        "kernels": [{"name": "k()", "plain_us": 9.0, "release_us": 3.0, "launches": 4, "variant_launches": 4}],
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

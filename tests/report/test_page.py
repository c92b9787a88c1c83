import html
import json
import re
import shutil
import subprocess

import pytest

from passsearch.formats.manifest import Manifest
from passsearch.report.html.page import write_page
from passsearch.report.results import gather
from tests.report.searched import VENDOR, add_profile, add_search, measure, source

HOSTILE = "</title></summary><script>document.title='ran'</script><img src=x onerror=\"alert(1)\">&amp;"
PROFILER = """#!/bin/sh
echo '{rows}' > "$PASSSEARCH_RECORDER_FOLDER/profile.host.1.0.json"
"""
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def results_of(project):
    return gather(project.inventory, Manifest.load(project.manifest))


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def page_words(project):
    write_page(project.inventory, results_of(project), project.manifest, project.root / "r.html")
    return words((project.root / "r.html").read_text())


def test_the_projection_weighs_each_recording_by_the_variant_that_admits_it(searched):
    # Of 10,000 ns: sized takes 3000/4 + 1000/2, picky 1000/2 + 1000, stuck 2000 and the library 2000.
    assert results_of(searched).projected_speedup == pytest.approx(10_000 / 6750)


def test_the_page_explains_each_kernel_and_what_is_left(searched):
    text = page_words(searched)
    for expected in (
        "simulated GPU sm_90", "1.48\N{MULTIPLICATION SIGN} projected from replays", "not measured in the application",
        "3.95\N{EN DASH}4.05", "It serves 75.0% of", "Knows that argument 3 is 1024.", "Unrolls loops 8 times.",
        "no-alias 2.90", "with argument 1, which it writes to", "1,200 trials: 1,028 ok, 172 wrong", "+ .maxntid 32",
        "with --rtol 1e-06", "no guard admits 50% of its recorded time: an integer argument differs",
        "no recipe was faster (40 trials)", "gemm<float, 8> 20.0%", "Theoretical occupancy 100% 50.0%",
    ):  # fmt: skip
        assert expected in text
    assert re.search(r"Registers [1-9]\d* [1-9]\d* Spill stores, bytes 0 0", text) and "__passsearch" not in text


def test_the_page_says_what_this_host_cannot_show(searched, monkeypatch):
    monkeypatch.setenv("PASSSEARCH_LLVM", str(searched.root))
    with next(searched.workspace.trials.glob("*.jsonl")).open("a") as store:
        store.write("damaged\n")
    text = page_words(searched)
    assert "are not shown: PASSSEARCH_LLVM" in text and "cannot read the trial store" in text and "stale" not in text
    monkeypatch.delenv("PASSSEARCH_LLVM")
    searched.manifest.write_text(searched.manifest.read_text().replace('"ptxas": "', '"ptxas": "1'))
    assert "This variant is stale: ptxas is" in page_words(searched)
    shutil.rmtree(searched.workspace.path)
    assert "has no capture of the kernel" in page_words(searched)


def test_architectures_keep_their_own_figures_and_pinned_variants_count_for_nothing(searched):
    searched.capture("-c", searched.write("old.cu", source(["older"])), arch="sm_80")
    older = searched.kernel("older")
    add_profile(searched, "a100", [(older, 90_000)], gpu="another GPU")
    measure(searched, [older], [(VENDOR, 1.5)], gpu="another GPU")
    searched.passsearch("pin", "picky")
    fields = results_of(searched).fields()
    assert [(part["arch"], part["gpus"]) for part in fields["architectures"]] == [
        ("sm_80", ["another GPU"]),
        ("sm_90", ["simulated GPU"]),
    ]
    assert fields["architectures"][1]["projected_speedup"] == pytest.approx(10_000 / 7250)
    assert fields["projected_speedup"] is None and "pinned, unconfirmed" in page_words(searched)


def test_verify_is_reported_until_the_manifest_changes(searched):
    symbol = searched.kernel("sized").code.mangled
    tag = results_of(searched).kernels[0].variants[0].recipe.key
    for program, rows in (("plain", {symbol: 9000}), ("release", {symbol: 4000, f"{symbol}__passsearch_{tag}": 1000})):
        shape = {"grid": [1, 1, 1], "block": [1, 1, 1], "launches": 5}
        profile = {"rows": [{"symbol": name, "nanoseconds": time, **shape} for name, time in rows.items()]}
        searched.write(program, PROFILER.format(rows=json.dumps(profile))).chmod(0o755)
    searched.passsearch("verify", "--plain", "./plain", "--", "./release", env=NO_GPU)
    text = page_words(searched)
    assert "1.80\N{MULTIPLICATION SIGN} measured in the application" in text
    assert "5 of 10 launches took no variant" in text
    searched.manifest.write_text(searched.manifest.read_text().replace("\n", "\r\n"))
    assert results_of(searched).architectures[0].measured_speedup == pytest.approx(1.8)
    measure(searched, [searched.kernel("stuck")], [(VENDOR, 1.1)])
    assert results_of(searched).architectures[0].verified is None


def test_names_stay_text_in_a_browser(searched, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    add_search(searched, searched.kernel("stuck"), 3, 1.0, note=HOSTILE, label=HOSTILE[:60])
    searched.passsearch("report", "--html", "r.html")
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    plain = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'browser'}"]
    command = [chromium, *plain, *offline, "--enable-logging=stderr", "--dump-dom", (searched.root / "r.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert HOSTILE in words(done.stdout) and "in a<b>&'c.cu" in words(done.stdout)
    assert not re.search(r"<(script|img|link|iframe)\b", done.stdout)
    # The console would tell of a style that the page's own policy blocks, or of a malformed plot.
    assert ":CONSOLE" not in done.stderr
    links = set(re.findall(r'<a href="([^"]*)"', done.stdout))
    assert links and links <= {f"#{name}" for name in re.findall(r' id="([^"]*)"', done.stdout)}

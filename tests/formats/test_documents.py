import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from passsearch.errors import FormatError
from passsearch.formats.blobs import BlobStore
from passsearch.formats.capture import Capture
from passsearch.formats.document import MAX_BYTES, write_atomically
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest, manifest_schema
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Recording
from passsearch.formats.results.profile import Profile
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.formats.results.verdict import Verdict
from passsearch.formats.results.verification import VerifiedRun
from passsearch.toolchain import DATA
from passsearch.workspace import Workspace

SAMPLES = Path(__file__).parents[1] / "samples"
MANIFEST = (SAMPLES / "v1" / "manifest.json").read_text()
KINDS = {
    "manifest": Manifest,
    "capture": Capture,
    "recording": Recording,
    "profile": Profile,
    "verdict": Verdict,
    "verification": VerifiedRun,
}


@pytest.mark.parametrize("name", KINDS)
def test_the_sample_of_each_version_opens_whole(name):
    for sample in sorted(SAMPLES.glob(f"v*/{name}.json")) or pytest.fail("no sample"):
        assert KINDS[name].load(sample).fields() == json.loads(sample.read_text())


def test_the_sample_trial_store_opens_whole():
    path = SAMPLES / "v1" / "trials.jsonl"
    assert [trial.fields() for trial in TrialStore(path)] == list(map(json.loads, path.read_text().splitlines()))


def test_the_published_schema_is_current_and_accepts_real_manifests():
    published = json.loads((Path(__file__).parents[2] / "docs" / "manifest.schema.json").read_text())
    assert published == manifest_schema()
    for text in (MANIFEST, (DATA / "example.h100.json").read_text()):
        jsonschema.validate(json.loads(text), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(MANIFEST.replace('"llvm"', '"other"')), published)


def load(tmp_path, contents):
    path = tmp_path / "passsearch.json"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return Manifest.load(path)


@pytest.mark.parametrize(
    "edit",
    [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, lambda t: json.dumps(json.loads(t), sort_keys=True)],
)
def test_harmless_edits_load(tmp_path, edit):
    assert load(tmp_path, edit(MANIFEST)) == load(tmp_path, MANIFEST)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("<<<<<<< HEAD\n" + MANIFEST, "merge conflict"),
        (MANIFEST[:300], "cut off"),
        ("", "cut off"),
        ("[]", "no format version"),
        (MANIFEST.replace('"version": 1', '"version": 2'), "newer"),
        (MANIFEST.replace('"version": 1', '"version": 1, "version": 1'), "twice"),
        (MANIFEST.replace("default<O3>", "print<memoryssa>"), "allow-list"),
        (MANIFEST.replace("default<O3>", "default<O3>; touch x"), "malformed"),
        (MANIFEST.replace("unroll-count", "load-pass-plugin"), "allow-list"),
        (MANIFEST.replace('"route": "llvm"', '"route": "llvm", "fusion": "free"'), "no rtol"),
        (MANIFEST.replace('"no_alias"', '"noalias"'), "noalias"),
        (MANIFEST.encode("utf-16"), "UTF-8"),
        ("[" * 100_000, "nests deeper"),
    ],
    ids=range(13),
)
def test_damage_names_the_file_and_the_cause(tmp_path, contents, cause):
    with pytest.raises(FormatError, match=f"passsearch.json.*{cause}"):
        load(tmp_path, contents)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(FormatError, match="over 256 MiB"):
        Manifest.load(tmp_path / "huge.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("name", ["manifest", "recording", "capture"])
@given(data=st.data())
def test_any_change_to_a_file_either_loads_and_round_trips_or_is_refused(name, data):
    fields = place = json.loads((SAMPLES / "v1" / f"{name}.json").read_text())
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 9))):
            break
        place = place[key]
    place[key] = data.draw(JSON)
    try:
        document = KINDS[name].parse(json.dumps(fields), "origin")
    except FormatError as error:
        assert "origin" in str(error)
    else:
        assert KINDS[name].parse(json.dumps(document.fields()), "") == document


@given(st.permutations(Manifest.parse(MANIFEST, "").entries))
def test_entries_are_written_in_one_order(entries):
    assert Manifest().with_entries(entries).fields() == json.loads(MANIFEST)


def test_a_write_keeps_a_link_and_its_mode_and_leaves_no_part(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o640)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o640, True)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_trial_store_that_was_killed_mid_write_loses_no_finished_trial(tmp_path):
    store = TrialStore(tmp_path / "trials.jsonl")
    trials = [Trial(recipe=Recipe(route="llvm", passes=name), status="ok") for name in ("gvn", "dce", "sroa")]
    for trial in trials[:2]:
        store.append(trial)
    with store.path.open("a") as file:
        file.write('{"version": 1, "rec')
    assert list(store) == trials[:2]
    store.append(trials[2])
    assert list(store) == trials
    store.path.write_text("garbage\n" + store.path.read_text())
    with pytest.raises(FormatError, match=r"trials\.jsonl, line 1"):
        list(store)


def test_blobs_are_stored_once_compressed_and_checked(tmp_path):
    store = BlobStore(tmp_path, "")
    name = store.put(bytes(1 << 20))
    (file,) = tmp_path.iterdir()
    assert store.put(bytes(1 << 20)) == name and file.stat().st_size < 10_000 and store.get(name) == bytes(1 << 20)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(FormatError, match="damaged"):
        store.get(name)
    assert store.get(store.put(bytes(1 << 20))) == bytes(1 << 20)


def test_one_damaged_or_newer_file_costs_only_itself(tmp_path, capsys):
    workspace = Workspace(tmp_path, tmp_path / ".passsearch")
    workspace.create()
    for name, folder in (("capture", workspace.captures), ("recording", workspace.recordings)):
        shutil.copy(SAMPLES / "v1" / f"{name}.json", folder)
    (workspace.captures / "bad.json").write_text("{")
    (workspace.recordings / "new.json").write_text('{"version": 99}')
    inventory = Inventory(workspace)
    assert len(inventory.captures) == len(inventory.recordings) == 1
    warnings = capsys.readouterr().err
    assert "bad.json" in warnings and "new.json: its version 99 is newer" in warnings

"""The forest as data, and the command that trains it."""

import gzip
import json

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from passsearch.errors import FormatError
from passsearch.evaluate.appraisal import ORIGINAL, Appraiser
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.targets import find_targets
from passsearch.formats.recording import memory_store
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.model import training
from passsearch.model.features import ANALYTICAL
from passsearch.model.forest import SHIPPED, Forest, as_table, forest_for, predicted_microseconds
from passsearch.model.training_set import SHIPPED_TRIALS, TimingTable, TrainingSet
from tests.emulate.bench import recipe
from tests.project import SCALE
from tests.recordings import add_recording

H100 = "NVIDIA H100 80GB HBM3"


def made_up(program, scale):
    """Simulated: candidates with many registers are three times slower than the analysis says."""
    found = [{ANALYTICAL: 10.0 + n % 7, "registers": n} for n in range(20, 200)]
    return TimingTable.of(
        program, program, 1, [(f, scale * f[ANALYTICAL] * (1 + 2 * (f["registers"] > 99))) for f in found]
    )


def test_a_forest_learns_what_the_analysis_misses_and_survives_a_file(tmp_path):
    training.train("a GPU", [made_up("a", 1), made_up("b", 50)]).save(tmp_path / "model")
    forest = Forest.load(tmp_path / "model")
    lean, heavy = ({ANALYTICAL: time, "registers": registers} for time, registers in ((12, 40), (10, 150)))
    assert predicted_microseconds(lean, forest) < predicted_microseconds(heavy, forest) / 1.3
    assert predicted_microseconds(lean, None) == 12


def test_the_stored_trees_predict_as_scikit_learns(monkeypatch):
    fitted, fit = [], ExtraTreesRegressor.fit
    monkeypatch.setattr(ExtraTreesRegressor, "fit", lambda self, *a, **k: fitted.append(fit(self, *a, **k)))
    first, *others = TrainingSet.load(SHIPPED_TRIALS).tables[:4]
    forest = training.train(H100, others)
    expected = training._TRUST * fitted[0].predict(as_table(first.candidates, forest.features))
    assert np.ptp(expected) > 0.05 and forest.sums(first.candidates) == pytest.approx(expected, abs=0.005)


def test_the_shipped_forest_serves_only_when_asked_for_and_only_its_own_gpu(project, monkeypatch):
    assert forest_for(H100, project.workspace) is None
    monkeypatch.setenv("PASSSEARCH_MODEL", "shipped")
    assert forest_for(H100, project.workspace).gpu == H100 and forest_for("NVIDIA A100", project.workspace) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: fields["trees"][0]["right"].__setitem__(0, 0), "leads nowhere"),
        (lambda fields: fields["trees"][0]["value"].pop(), "differ in length"),
        (lambda fields: fields["features"].__delitem__(slice(1, None)), "has no name"),
        (lambda fields: fields.update(version=2), "Upgrade"),
    ],
)
def test_a_damaged_model_is_refused_by_name(project, monkeypatch, change, cause):
    fields, path = json.loads(gzip.decompress(SHIPPED.read_bytes())), project.root / "mine.json.gz"
    change(fields)
    path.write_bytes(gzip.compress(json.dumps(fields).encode(), 1))
    monkeypatch.setenv("PASSSEARCH_MODEL", str(path))
    with pytest.raises(FormatError, match=rf"mine\.json\.gz.*{cause}"):
        forest_for(H100, project.workspace)


def test_a_users_own_trials_train_a_model_for_their_gpu(project):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    add_recording(project, "scale")
    assert "--gpu" in project.passsearch("model", "train", status=1).stderr
    assert "passsearch tune" in project.passsearch("model", "train", "--gpu", "mine", status=1).stderr
    inventory = project.inventory
    (target,) = find_targets(inventory, None)
    builder, store = (
        Builder(project.workspace, [target.kernel], [], 1),
        project.workspace.trials / f"{target.key}.0.jsonl",
    )
    for count in range(1, 12):
        built = builder.build(
            target.kernel.identity.key, recipe(options={"unroll-count": count, "unroll-runtime": 1}), 60
        )
        TrialStore(store).append(
            Trial(recipe=built.recipe, status="ok", cubin=built.code, microseconds=count, speedup=1)
        )
    TrialStore(store).append(Trial(recipe=ORIGINAL, status="ok", cubin="other code", microseconds=1, speedup=1))
    builder.close()

    output = project.passsearch("model", "train", "--gpu", "mine", "--save-trials", "mine.json.gz").stdout
    assert "11 candidates in 1 tables" in output and forest_for("mine", project.workspace).gpu == "mine"
    (table,) = TrainingSet.load(project.root / "mine.json.gz").tables
    today = Appraiser(memory_store(project.workspace).get).appraise(built, target.samples[0]).features
    assert {name: value for name, value in table.candidates[-1].items() if value} == today
    assert set(today) <= set(Forest.load(SHIPPED).features)
    assert "one kind of GPU" in project.passsearch("model", "train", "mine.json.gz", SHIPPED_TRIALS, status=2).stderr

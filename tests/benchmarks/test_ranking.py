import json
import sys

from benchmarks import ranking
from passsearch.model.features import ANALYTICAL
from passsearch.model.training_set import SHIPPED_TRIALS, TimingTable, TrainingSet


def test_loss_and_trials_follow_their_definitions():
    table = TimingTable.of("p", "k", 10, [({ANALYTICAL: 1}, time) for time in (10, 6, 5.1, 5)])
    assert (ranking.loss(table, [0, 1]), ranking.loss(table, [3])) == (6 / 5 - 1, 0)
    assert [ranking.trials_to_gain(table, order) for order in ([0, 1, 2, 3], [3], [0, 1])] == [3, 1, 4]


def test_nothing_tested_is_trained_on(monkeypatch):
    tables = [TimingTable.of(program, kernel, 1, [({ANALYTICAL: 1}, 1)]) for program, kernel in ("ax", "ay", "bx")]
    monkeypatch.setattr(ranking, "one_seed", lambda table, others, seed: others)
    assert ranking.held_out(tables, 1, tables[0]) == [tables[2:]]


def test_the_runner_counts_only_kernels_that_can_gain(tmp_path, monkeypatch):
    shipped, trials, results = TrainingSet.load(SHIPPED_TRIALS), tmp_path / "trials", tmp_path / "results.json"
    names = ("convolution", "slab_transport", "yolo_32_3_544_3_1")
    shipped.replace(tables=[table for table in shipped.tables if table.program in names]).save(trials)
    monkeypatch.setattr(sys, "argv", ["run", "--trials", str(trials), "--seeds", "1", "--results", str(results)])
    ranking.main()
    saved = json.loads(results.read_text())
    assert set(saved["rows"]) == {names[0], names[2]}
    assert all(set(ranking.METHODS) <= set(saved["summary"][kind]) for kind in ("layers", "programs"))

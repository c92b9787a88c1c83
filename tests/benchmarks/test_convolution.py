"""The kernels on the CPU, and the runner with real compilers. Recordings and all times are simulated."""

import gzip
import json
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from benchmarks.convolution import __main__ as runner
from benchmarks.convolution import cubins, cudnn_peer, tables
from benchmarks.convolution.layers import LAYERS, Layer
from passsearch.formats.project.declarations import read_declarations
from passsearch.model.training_set import TrainingSet
from passsearch.search.tilings import valid_combinations
from tests.project import PROGRAMS, Project
from tests.recordings import SimulatedExecutor, add_recording

(DECLARATION,) = read_declarations(cubins.SOURCES)


def test_every_layer_has_hundreds_of_tilings():
    assert len(LAYERS) == 14
    assert min(len(valid_combinations(DECLARATION, layer.arguments)) for layer in LAYERS) >= 300


@pytest.mark.parametrize(
    ("layer", "tiling"),
    [
        (Layer("", 128, 8, 9, 3, 1), (2, 2, 4, 2, 2, 4)),
        (Layer("", 64, 32, 7, 3, 2), (1, 1, 7, 4, 1, 16)),
        (Layer("", 32, 3, 10, 7, 2), (1, 7, 2, 1, 2, 3)),
    ],
)
def test_both_kernels_give_the_bits_of_the_definition(project, layer, tiling):
    values = dict(zip(DECLARATION.values, tiling, strict=True))
    macros = (f"-D{name}={value}" for name, value in {**values, "FILTER": layer.filter, "STRIDE": layer.stride}.items())
    project.run("c++", "-pthread", f"-I{cubins.SOURCES}", *macros, PROGRAMS / "convolution_on_cpu.cpp", "-o", "app")
    launch = DECLARATION.launch(values, layer.arguments)
    done = project.run("./app", *layer.arguments.values(), *launch.grid, *launch.block)
    assert done.stdout == "tiled: 0 wrong\nplain: 0 wrong\n"


def test_the_runner_stores_a_table_and_resumes(tmp_path, monkeypatch):
    layer, results, evaluated = LAYERS[-1], tmp_path / "new" / "results.json", []

    class Interrupted(SimulatedExecutor):
        def evaluate(self, case, candidate, rtol, time_below):
            evaluated.append(candidate.symbol)
            if len(evaluated) == 2:
                raise KeyboardInterrupt
            return super().evaluate(case, candidate, rtol, time_below)

    def record(workspace, application, options):
        assert application.command[1:] == ("1024", "512", "17")
        add_recording(Project(workspace.root), "convolve_tiled")

    monkeypatch.setattr(runner, "find_gpu", lambda: SimpleNamespace(name="simulated", capability=90))
    monkeypatch.setattr(tables, "record", record)
    monkeypatch.setattr(tables, "GpuExecutor", Interrupted)
    monkeypatch.setattr(cubins, "valid_combinations", lambda *given: valid_combinations(*given)[:2])
    monkeypatch.setattr(cudnn_peer, "time_layers", lambda layers: {x.name: {"microseconds": 20} for x in layers})
    monkeypatch.setattr(sys, "argv", ["run", layer.name, "--work", str(tmp_path / "work"), "--results", str(results)])
    with pytest.raises(KeyboardInterrupt):
        runner.main()
    runner.main()
    count = len(evaluated)
    runner.main()

    assert len(evaluated) == count and evaluated.count(evaluated[0]) == 1
    saved = json.loads(results.read_text())
    row = saved["rows"][layer.name]
    assert row["timed"] == 2 and saved["summary"]["vs_cudnn"] == round(20 / row["tuned_us"], 3) and row["plain_block"]
    table = gzip.decompress((tmp_path / "new" / "results" / f"{layer.name}.jsonl.gz").read_bytes()).splitlines()
    assert len(table) == 2
    assert all(
        r["registers"] and r["shared"] and r["microseconds"] and "spill_loads" in r for r in map(json.loads, table)
    )

    top, trials = tmp_path / "top.json", tmp_path / "trials.json.gz"
    monkeypatch.setattr(sys, "argv", [*sys.argv[:-1], str(top), "--top", "1", "--save-trials", str(trials)])
    runner.main()
    assert json.loads(top.read_text())["rows"][layer.name]["timed"] == 1
    assert [len(table.candidates) for table in TrainingSet.load(trials).tables] == [1]


def test_cudnn_is_asked_for_the_layer_without_tf32(monkeypatch):
    torch = MagicMock()
    torch.cuda.Event.return_value.elapsed_time.return_value = 1.0
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert cudnn_peer.measure(LAYERS[:1])[LAYERS[0].name]["microseconds"] == 50
    assert torch.backends.cudnn.allow_tf32 is False
    assert [call.args[0] for call in torch.randn.call_args_list[:2]] == [(1, 3, 224, 224), (64, 3, 7, 7)]
    assert torch.nn.functional.conv2d.call_args.kwargs == {"stride": 2, "padding": 3}

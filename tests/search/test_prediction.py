"""`tune` with no GPU, on recordings from an H100."""

import pytest

from passsearch.evaluate import predicted
from passsearch.formats.recording import memory_store
from passsearch.record.archive import unpack
from passsearch.search import prediction
from passsearch.search.confirmation import finalists
from passsearch.search.tuner import TuneOptions, tune
from passsearch.workflow import demo
from tests.emulate import tampering
from tests.emulate.test_recordings import recorded
from tests.search.test_tune import ENVIRONMENT, command

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class Silent:
    begin = phase = update = staticmethod(lambda *_: None)


@pytest.fixture
def example(project):
    for name in ("richardson_lucy.cu", "richardson_lucy.h"):
        project.write(name, (demo.EXAMPLE / name).read_text())
    project.capture("-c", "richardson_lucy.cu")
    unpack(demo.RECORDED, project.inventory)
    return project


def predict(project, kernel, *options):
    return project.passsearch("tune", "--kernel", kernel, "--budget", "1s", *options, env=NO_GPU).stdout


def kinds(project):
    return [variant["evidence"]["kind"] for entry in project.entries() for variant in entry["variants"]]


@pytest.mark.xdist_group("ray")
def test_a_prediction_is_built_only_on_request_and_gives_way_to_a_measurement(example):
    output = predict(example, "blur")
    (variant,) = example.entries()[0]["variants"]
    assert "predicted, unconfirmed" in output and "Projected" not in output and variant["recipe"]["no_alias"]
    assert variant["evidence"]["recordings"] == 1 and variant["evidence"]["perturbed_inputs"] == 3
    assert kinds(example) == ["predicted"] and not list(example.workspace.trials.glob("*.jsonl"))
    for wanted in ("", "1"):
        example.release("-c", "richardson_lucy.cu", env={"PASSSEARCH_PREDICTED": wanted, "PASSSEARCH_STRICT": "1"})
        assert example.has_variant("richardson_lucy.o") == bool(wanted)

    example.run(*command("SimulatedExecutor", 2), "--kernel", "blur", env=ENVIRONMENT)
    measured = example.manifest.read_text()
    example.passsearch("clean", "--trials")
    assert set(kinds(example)) == {"measured"}
    predict(example, "blur")
    assert example.manifest.read_text() == measured


@pytest.mark.xdist_group("ray")
def test_a_prediction_that_gains_nothing_is_dropped_for_good(example):
    predict(example, "blur")
    assert kinds(example) == ["predicted"]
    example.run(*command("NoisyExecutor", 2), "--kernel", "blur", env=ENVIRONMENT)
    assert example.entries() == []
    predict(example, "blur")
    assert example.entries() == []


def test_a_recording_that_the_cpu_does_not_reproduce_gets_no_entry(example):
    ((path, recording),) = example.inventory.recordings[example.kernel("blur").identity.key].items()
    store, buffers = memory_store(example.workspace), list(recording.buffers)
    written = next(index for index, buffer in enumerate(buffers) if buffer.after)
    after = bytearray(store.get(buffers[written].after[0]))
    after[400] ^= 1
    buffers[written] = buffers[written].replace(after={0: store.put(bytes(after))})
    recording.replace(buffers=buffers).save(path)
    assert "only with --rtol" in " ".join(predict(example, "blur").split()) and example.entries() == []
    predict(example, "blur", "--rtol", "1e-5")
    assert example.entries()[0]["variants"][0]["evidence"]["rtol"] == 1e-5

    example.manifest.unlink()
    example.write("passsearch.toml", "[[tolerances]]\nkernel = 'blur'\natol = 1e-30")
    assert "only with --rtol" in " ".join(predict(example, "blur", "--rtol", "1e-5").split())
    example.write("passsearch.toml", "[[tolerances]]\nkernel = 'blur'\natol = 1e-3")
    predict(example, "blur")
    evidence = example.entries()[0]["variants"][0]["evidence"]
    assert evidence["atol"] == 1e-3 and "rtol" not in evidence


def test_a_miscompiled_candidate_is_turned_down(project, monkeypatch):
    recorded(project, "transformed")
    real = predicted.Sandbox
    monkeypatch.setattr(predicted, "Sandbox", lambda: tampering.Tampered(real(), tampering.fuse_after_the_facts))
    monkeypatch.setattr(finalists, "shrink", lambda recipe, try_all: try_all([recipe])[0])
    # The best of the first four recipes fixes the scalar whose product the tampering folds.
    monkeypatch.setattr(prediction, "FINALISTS", 1)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr("passsearch.search.tuner.has_gpu", lambda: False)
    assert tune(project.workspace, project.manifest, TuneOptions(kernel="smooths", seconds=0), Silent()).entries == ()
    assert "differ from the original" in project.passsearch("report", "--json").stdout

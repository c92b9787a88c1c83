import pytest

from passsearch.cli.tuning import reconfirm
from passsearch.errors import PassSearchError
from passsearch.replay.executor import Baseline, Outcome, Race
from tests.recordings import NoisyExecutor, SimulatedExecutor
from tests.simulated import attach_gpu

OTHER_PTXAS = ("-c", "k.cu", "-Xptxas", "-O1")


class Wrong(SimulatedExecutor):
    def evaluate(self, case, candidate, rtol, time_below):
        return Outcome("wrong", detail="its output differs")


class Unfaithful(SimulatedExecutor):
    def baseline(self, case):
        return Baseline("unfaithful")


class Untimed(SimulatedExecutor):
    def race(self, case, candidate):
        return Race()


class Ampere(SimulatedExecutor):
    def device(self):
        return "simulated GPU", 80


def names(project):
    return [entry["kernel"]["name"][:5] for entry in project.entries()]


def test_the_baseline_is_what_the_new_ptxas_makes(tuned, monkeypatch):
    baselines = set()

    class Watching(SimulatedExecutor):
        def baseline(self, case):
            baselines.add(case.recording.cubin)
            return super().baseline(case)

    attach_gpu(monkeypatch, Watching)
    old, before = tuned.kernel("scale").capture.cubin, tuned.manifest.read_text()
    tuned.capture(*OTHER_PTXAS)
    reconfirm.run(dry_run=True)
    assert tuned.manifest.read_text() == before
    reconfirm.run()
    assert baselines == {tuned.kernel("scale").capture.cubin} != {old}
    tuned.release(*OTHER_PTXAS, env={"PASSSEARCH_STRICT": "1", "PASSSEARCH_LLVM": str(tuned.root)})
    tuned.passsearch("check", "k.o")


@pytest.mark.parametrize(("executor", "cause"), [(NoisyExecutor, "gain did not hold"), (Wrong, "output differs")])
def test_a_variant_that_loses_is_dropped(tuned, monkeypatch, capsys, executor, cause):
    attach_gpu(monkeypatch, executor)
    reconfirm.run()
    assert names(tuned) == ["other"] and cause in capsys.readouterr().out
    assert len(list((tuned.root / "passsearch.variants").iterdir())) == 1


@pytest.mark.parametrize(
    ("executor", "cause"),
    [(None, "no GPU"), (Ampere, "does not run sm_90"), (Unfaithful, "replay differs"), (Untimed, "could not be timed")],
)
def test_what_cannot_be_judged_stays_while_pinned_variants_are_renewed(tuned, monkeypatch, capsys, executor, cause):
    attach_gpu(monkeypatch, executor)
    tuned.capture(*OTHER_PTXAS)
    _, measured = tuned.entries()
    with pytest.raises(PassSearchError, match="still stale: 1"):
        reconfirm.run()
    pinned, kept = tuned.entries()
    assert kept == measured and cause in capsys.readouterr().out
    assert pinned["variants"][0]["toolchain"]["ptxas_flags"] == ["-O1"]


def test_a_current_entry_that_cannot_be_timed_is_no_failure(tuned):
    before = tuned.manifest.read_text()
    assert "left as it is" in tuned.passsearch("reconfirm", env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert tuned.manifest.read_text() == before


def test_another_configuration_takes_no_entry_away(tuned):
    tuned.write("some headers/factor.h", "#ifndef FACTOR\n#define FACTOR 2.5f\n#endif\n")
    tuned.capture("-c", "k.cu", "-DFACTOR=2.1")
    _, measured = tuned.entries()
    reconfirm.run()
    assert tuned.entries()[1:] == [measured]

import re
import sys
from pathlib import Path

import pytest

from passsearch import PassSearchError, Project, RecipeOptions
from passsearch.record.archive import unpack
from passsearch.workflow import demo
from tests.simulated import attach_gpu
from tests.workflow.test_verify import SCRIPT, VARIANT

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture
def example(project):
    for name in ("richardson_lucy.cu", "richardson_lucy.h"):
        project.write(name, (demo.EXAMPLE / name).read_text())
    project.capture("-c", "richardson_lucy.cu")
    unpack(demo.RECORDED, project.inventory)
    return project


def test_the_pages_example_runs_with_no_gpu(example):
    script = example.write("own.py", re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())[1])
    output = example.run(sys.executable, script, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert output.count("ok") == 3 and example.entries()[0]["variants"][0]["recipe"]["no_alias"]


def test_recipes_are_evaluated_on_a_gpu_and_nothing_is_written(example, monkeypatch, capsys):
    attach_gpu(monkeypatch)
    recipes = [RecipeOptions(no_alias=True), RecipeOptions(block=[7]), RecipeOptions(passes="gvn<nonsense>")]
    good, unfit, broken = Project(example.root).evaluate("blur", recipes)
    assert (good.status, unfit.status, broken.status) == ("ok", "guard-fails", "compile-error")
    assert good.speedup == pytest.approx(100 / good.microseconds, 1e-3) and not good.is_predicted
    assert unfit.speedup is None and good.recipe is recipes[0]
    assert not (example.manifest.exists() or any(example.workspace.trials.iterdir()) or capsys.readouterr().out)
    with pytest.raises(PassSearchError, match="several recorded kernels"):
        Project(example.root).evaluate(".", recipes)


def test_the_steps_return_data_from_any_working_directory(example, monkeypatch, capsys):
    monkeypatch.setattr("passsearch.search.tuner.has_gpu", lambda: False)
    project = Project(str(example.root))
    (row,) = project.kernels("^blur$")
    (tuned,) = (result for result in project.tune(kernel=row.label, budget=1).kernels if result.variants)
    assert tuned.kernel.name == row.name and tuned.variants[0].evidence.kind == "predicted"
    ((kernel, (variant,)),) = project.pin(row.label, RecipeOptions(steps=["no-alias"])).items()
    assert kernel == tuned.kernel and variant.recipe.no_alias
    for name, symbol, time in (("plain", "_Z1kv", 8), ("release", VARIANT, 2)):
        example.write(name, SCRIPT.format(symbol=symbol, time=time, body=f"echo {name}")).chmod(0o755)
    verified = project.verify([example.root / "release"], plain=example.root / "plain")
    assert verified.speedup == 4 and "output differs" in verified.failures[0]
    assert variant in [v for result in project.report(html=example.root / "r.html").kernels for v in result.variants]
    assert (example.root / "r.html").exists() and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda project: Project(project.root / "absent"), "not a folder"),
        (lambda project: project.record("./app input"), "list of words"),
        (lambda project: project.verify(["true"], ignore="^time"), "take lists"),
        (lambda project: project.verify(["true"], repeat=0), "less than one"),
        (lambda project: project.tune(budget=-1), "not a length of time"),
        (lambda project: RecipeOptions(steps="no-alias"), "is a list"),
        (lambda project: RecipeOptions(block=[2048]), "at most 1024"),
    ],
)
def test_bad_input_raises_one_kind_of_error(project, call, cause):
    with pytest.raises(PassSearchError, match=cause):
        call(Project(project.root))


def test_the_shell_completes_commands_and_options(project):
    def completions(words):
        asked = {"_PASSSEARCH_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return project.run("passsearch", env=asked).stdout.split()

    assert sorted(completions("passsearch rec")) == ["reconfirm", "record"]
    assert completions("passsearch prune --d") == ["--dry-run"]

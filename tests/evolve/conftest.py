import contextlib
import sys
from dataclasses import replace

import numpy as np
import pytest
import typer

from passsearch.cli import main
from passsearch.cli.tuning import evolve as command
from tests.evolve.emulated import add_launch, emulation
from tests.evolve.rewrites import ORIGINAL

UNIT = f"""__device__ float unrecorded;
{ORIGINAL}
void run(float* y, const float* x, int n) {{ weigh<<<n / 64, 64>>>(y, x, n); }}
"""


@pytest.fixture
def weigh(project):
    project.write("k.cu", UNIT)
    project.capture("-c", "k.cu")
    add_launch(project, "weigh", (2, 1, 1), (64, 1, 1), np.zeros(128, "f"), np.ones(128, "f"), np.int32(128))


@pytest.fixture
def evolve(project, sandbox, monkeypatch, capsys, library):
    """Runs `passsearch evolve` in this process, with the CPU executor for the GPU. Returns what it printed."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    options, started = command.EvolveOptions, []

    def run(*arguments, status=0):
        if not started:
            started.append(stack.enter_context(emulation(project, sandbox, monkeypatch)))
        monkeypatch.setattr(command, "EvolveOptions", lambda *given: replace(options(*given), executor=started[0]))
        monkeypatch.setattr(main, "app", typer.Typer(callback=lambda: None))
        monkeypatch.setattr(
            sys, "argv", ["passsearch", "evolve", "--budget", "0.1s", "--no-sanitizer", *map(str, arguments)]
        )
        with pytest.raises(SystemExit) as ending:
            main.main()
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return printed.out + printed.err

    with contextlib.ExitStack() as stack:
        yield run

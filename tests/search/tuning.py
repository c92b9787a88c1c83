"""Runs a real search, on real Ray and LLVM, against a simulated executor: tuning.py EXECUTOR SECONDS."""

import sys

from passsearch.report.live import LiveProgress
from passsearch.search.tuner import TuneOptions, tune
from passsearch.workspace import Workspace
from tests import recordings

if __name__ == "__main__":
    workspace = Workspace.here()
    options = TuneOptions(seconds=float(sys.argv[2]), executor=getattr(recordings, sys.argv[1]))
    with LiveProgress() as progress:
        tune(workspace, workspace.manifest(), options, progress)

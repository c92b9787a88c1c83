"""`passsearch tune`, on real Ray and LLVM, against a simulated executor: tuning.py EXECUTOR OPTION..."""

import sys
from dataclasses import replace

from passsearch.cli import main
from passsearch.search import tuner
from tests import recordings

if __name__ == "__main__":
    search, executor = tuner.tune, getattr(recordings, sys.argv[1])

    def simulated(workspace, path, options, progress):
        return search(workspace, path, replace(options, executor=executor, builder=executor.builder), progress)

    tuner.tune = simulated
    sys.argv[1] = "tune"
    main.main()

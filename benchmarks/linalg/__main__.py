"""Tunes linalg kernels, and times them beside CUDA and Triton: python -m benchmarks.linalg [NAME...]"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import speed
from benchmarks.evolution import RESULTS, save
from benchmarks.named_groups import CMAKE_FLAGS
from benchmarks.projects import Project
from benchmarks.results import load_rows, stamp
from passsearch.replay.probe import find_gpu

_HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in _HERE.glob("*.mlir"))
_LANGUAGES = ("mlir", "cuda")
_TIME = r"microseconds ([\d.]+)"


def program(name: str, language: str) -> Project:
    configure = f"cmake -S linalg -B build -DKERNEL={name} -DLANGUAGE={language} {CMAKE_FLAGS}"
    build = f"{configure} && cmake --build build --parallel 2"
    return Project(f"{language}_{name}", language, _HERE.parent, build, "build/app", ignore=(_TIME,))


def _output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def _figures(project: Project, work: Path, searched: dict[str, Any]) -> dict[str, Any]:
    plain, tuned = (_output(*project.command(work / tree)) for tree in ("plain", "ours"))
    return {
        "plain_us": float(re.findall(_TIME, plain)[0]),
        "tuned_us": float(re.findall(_TIME, tuned)[0]),
        "same_output": re.sub(_TIME, "", plain) == re.sub(_TIME, "", tuned),
        "recipe": searched[project.name]["kernels"][0]["recipe"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Default: {', '.join(NAMES)}.")
    parser.add_argument("--seconds", type=float, default=20, help="Search time for each program.")
    parser.add_argument("--python", default=sys.executable, help="An interpreter that has PyTorch and Triton.")
    parser.add_argument("--work", type=Path, default=Path("build/linalg"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    names, work = arguments.names or NAMES, arguments.work.absolute()
    if not set(names) <= set(NAMES):
        parser.error(f"no such operation; there are {', '.join(NAMES)}")
    arch = f"sm_{find_gpu().capability}"
    # First, since it is the likeliest to be missing.
    triton = json.loads(_output(arguments.python, str(_HERE / "triton_peer.py"), *names).splitlines()[-1])
    batch = speed.Batch([program(name, language) for name in names for language in _LANGUAGES], work, arch)
    speed.measure(batch, arguments.seconds, False, work / "searches.json")
    searched = load_rows(work / "searches.json")
    for name in names:
        row = {language: _figures(program(name, language), work, searched) for language in _LANGUAGES}
        if not row["mlir"]["same_output"]:
            raise SystemExit(f"the tuned {name} gives other results than its plain build")
        ours = row["mlir"]["tuned_us"]
        ratios = {"over_cuda": row["cuda"]["tuned_us"] / ours, "over_triton": triton[name]["microseconds"] / ours}
        figures = {**stamp(), "search_seconds": arguments.seconds, **row, "triton": triton[name]}
        save(arguments.results, f"linalg_{name}", figures | {key: round(value, 3) for key, value in ratios.items()})
        print(name, ratios, flush=True)


if __name__ == "__main__":
    main()

"""What the wrapper, the recorder and the guard cost: python -m benchmarks.overheads [PART]..."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.results import FOLDER, PROGRAMS, load_rows, save_rows, stamp
from passsearch.replay.probe import find_gpu, has_gpu
from passsearch.toolchain import DATA

Figures = dict[str, float]


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def nvcc() -> tuple[str, ...]:
    return "nvcc", "-O3", f"-arch=sm_{find_gpu().capability if has_gpu() else 90}"


def in_turns(rounds: int, *commands: Sequence[str]) -> list[float]:
    """The median wall time of each command."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, found in zip(commands, times, strict=True):
            started = time.perf_counter()
            run(*command)
            found.append(time.perf_counter() - started)
    return [statistics.median(found) for found in times]


def wrapper() -> Figures:
    shutil.copytree(DATA / "example", ".", dirs_exist_ok=True)
    shutil.copy(DATA / "example.h100.json", "passsearch.json")
    shutil.copy("richardson_lucy.cu", "untuned.cu")
    shutil.copy(PROGRAMS / "thrust_sort.cu", ".")
    plain, wrapped = in_turns(31, ("nvcc", "--version"), ("passsearch-cc", "nvcc", "--version"))
    figures = {"pass_through_added_ms": 1000 * (wrapped - plain)}
    small, large = ((*nvcc(), "-c", name) for name in ("untuned.cu", "thrust_sort.cu"))
    plain, captured = in_turns(15, small, ("passsearch-cc", *small))
    figures |= {"capture_ratio_small_file": captured / plain, **release_without_entry()}
    plain, captured = in_turns(1, large, ("passsearch-cc", *large))
    return figures | {"capture_ratio_thrust_file": captured / plain}


def release_without_entry() -> Figures:
    """On an empty file, since a longer compile's noise would drown the cost. It is compiled as CMake would."""
    Path("empty.cu").touch()
    template = Path("passsearch.json").read_text().replace('"name": "', '"name": "void ', 1)
    Path("template.json").write_text(template)
    compile_ = (*nvcc(), "-MD", "-MF", "empty.d", "-c", "empty.cu")
    releases = (("passsearch-cc", f"--manifest={name}.json", *compile_) for name in ("passsearch", "template"))
    plain, released, with_template = in_turns(31, compile_, *releases)
    return {
        "release_no_entry_added_ms": 1000 * (released - plain),
        "release_no_entry_beside_templates_added_ms": 1000 * (with_template - plain),
    }


def launch() -> Figures:
    """Host time for a launch, which the program measures itself."""
    shutil.copy(PROGRAMS / "launch_cost.cu", ".")
    run("passsearch-cc", *nvcc(), "launch_cost.cu", "-o", "plain")
    run("passsearch", "pin", "triad", "--no-alias", "--block", "32")
    run("passsearch-cc", "--manifest=passsearch.json", *nvcc(), "launch_cost.cu", "-o", "guarded")
    run("passsearch", "verify", "--ignore", ".", "--plain", "./plain", "--", "./guarded")
    commands = (("./plain",), ("./guarded",), ("passsearch", "record", "--", "./plain"))
    rounds = [[float(run(*command).split()[0]) for command in commands] for _ in range(9)]
    plain, guarded, recorded = map(statistics.median, zip(*rounds, strict=True))
    return {"plain_launch_us": plain, "guard_added_us": guarded - plain, "recorder_added_us": recorded - plain}


def memory() -> Figures:
    """Peak resident memory of the application, which it reports itself."""
    shutil.copy(PROGRAMS / "large_buffer.cu", ".")
    run("passsearch-cc", *nvcc(), "large_buffer.cu", "-o", "app")
    figures = {}
    for gigabytes in ("1", "10"):
        plain = float(run("./app", gigabytes))
        output = run("passsearch", "record", "--", "./app", gigabytes).split()
        recordings = list(Path(".passsearch/recordings").iterdir())
        if len(recordings) != 1 or f'"size": {gigabytes}000000000' not in recordings[0].read_text():
            raise RuntimeError("the launch was not recorded")
        figures[f"recorder_added_mb_at_{gigabytes}_gb"] = float(output[0]) - plain
        run("passsearch", "clean", "--recordings")
    return figures


PARTS: dict[str, Callable[[], Figures]] = {"wrapper": wrapper, "launch": launch, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), help="Default: all that this host can run.")
    parser.add_argument("--results", type=Path, default=FOLDER / "overheads.json")
    arguments = parser.parse_args()
    results = arguments.results.absolute()
    for name in arguments.parts or (PARTS if has_gpu() else ["wrapper"]):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("passsearch.toml").touch()
            figures = {key: round(value, 2) for key, value in PARTS[name]().items()}
            os.chdir(results.parent)
        save_rows(results, {**load_rows(results), name: {**stamp(), **figures}})
        print(name, figures)


if __name__ == "__main__":
    main()

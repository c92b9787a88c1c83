"""How far variants reach into real launches: python -m benchmarks.reach [--projects FILE [NAME]...]"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import projects
from benchmarks.reach import applications, ways
from benchmarks.results import FOLDER, load_rows, save_rows


def summarise(rows: dict[str, Any]) -> dict[str, Any]:
    summary = {"ways": ways.ways_kept(rows)} if rows.keys() >= set(ways.WAYS) else {}
    outside = [row for name, row in rows.items() if name not in ways.WAYS]
    guard = {"guard_us": load_rows(FOLDER / "overheads.json")["launch"]["guard_added_us"]}
    return summary | (applications.summarise(outside) if outside else {}) | guard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Of --projects. Default: all.")
    parser.add_argument("--projects", type=Path, help="A JSON file of outside applications, in place of the six ways.")
    parser.add_argument("--seconds", type=float, default=30, help="Each search's budget.")
    parser.add_argument("--work", type=Path, default=Path("build/reach"), help="Where applications are built.")
    parser.add_argument("--results", type=Path, default=FOLDER / "reach.json")
    arguments = parser.parse_args()

    def save(new: dict[str, Any]) -> None:
        rows = load_rows(arguments.results) | new
        save_rows(arguments.results, rows, summarise(rows))
        print(new)

    if not arguments.projects:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            rows = ways.measure(arguments.seconds)
        save(rows)
        return
    known = {project.name: project for project in projects.outside(arguments.projects.absolute())}
    if not known.keys() >= set(arguments.names):
        parser.error(f"no such application; there are {', '.join(known)}")
    for name in arguments.names or known:
        save({name: applications.measure(known[name], arguments.work.absolute(), arguments.seconds)})


if __name__ == "__main__":
    main()

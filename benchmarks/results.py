"""Result files, whose rows are stamped and replace earlier rows of the same name."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from passsearch.formats.document import readable_json, write_atomically
from passsearch.replay.probe import find_gpu, has_gpu

FOLDER = Path(__file__).parent / "results"
PROGRAMS = Path(__file__).parent / "programs"


def stamp() -> dict[str, Any]:
    """A copy of the checkout without its history names its commit in BENCHMARK_COMMIT."""
    describe = ["git", "-C", str(FOLDER.parent), "rev-parse", "--short", "HEAD"]
    commit = os.environ.get("BENCHMARK_COMMIT") or subprocess.run(describe, capture_output=True, text=True).stdout
    return {
        "commit": commit.strip(),
        "gpu": find_gpu().name if has_gpu() else None,
        "cores": len(os.sched_getaffinity(0)),
        # A search's speed follows the CPU's.
        "cpu": next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), None),
    }


def load_rows(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text())["rows"]) if path.exists() else {}


def save_rows(path: Path, rows: dict[str, Any], summary: dict[str, Any] | None = None) -> None:
    contents = {**({"summary": summary} if summary else {}), "rows": dict(sorted(rows.items()))}
    write_atomically(path, (readable_json(contents) + "\n").encode())

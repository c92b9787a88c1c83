"""Takes an outside application through `auto`, and counts what its variants reach."""

import contextlib
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.projects import Project
from benchmarks.results import stamp
from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splitting import stored_compilers
from passsearch.formats.inventory import Inventory, load_folder
from passsearch.formats.kernel_names import short_name
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.verification import VerifiedRun
from passsearch.workspace import Workspace

_GAIN = 1.03


def measure(project: Project, work: Path, seconds: float) -> dict[str, Any]:
    copy = shutil.copytree(project.folder, work / project.name, dirs_exist_ok=True)
    (copy / "passsearch.toml").touch()
    options = ["--build", project.build, "--budget", f"{seconds}s", *(f"--ignore={line}" for line in project.ignore)]
    # A failure shows in the row, as a verification that is absent or has not passed.
    subprocess.run(["passsearch", "auto", *options, "--", *shlex.split(project.run)], cwd=copy)
    return stamp() | {"run": project.run, "search_seconds": seconds} | figures(Workspace.of(copy))


def figures(workspace: Workspace) -> dict[str, Any]:
    """Only the application's own kernels count: those that its build compiled."""
    inventory = Inventory(workspace)
    launched = [kernel for kernel in inventory.kernels if kernel.identity.key in inventory.time_shares]
    with contextlib.closing(Sandbox()) as sandbox:
        obstacles = [
            c.obstacle() or c.llvm_obstacle(sandbox) for _, c in stored_compilers(workspace, launched, sandbox)
        ]
    row: dict[str, Any] = {"launched_kernels": len(launched), "without_llvm": sorted(filter(None, obstacles))}
    if not (run := next(iter(load_folder(workspace.verifications, VerifiedRun).values()), None)):
        return row
    names = {kernel.code.name for kernel in launched}
    own = run.replace(kernels=[kernel for kernel in run.kernels if kernel.name in names])
    entries = {entry.kernel.name for entry in Manifest.load(workspace.manifest(None)).entries}
    tuned = sorted((kernel for kernel in own.kernels if kernel.name in entries), key=lambda kernel: -kernel.plain_us)
    return row | {
        "passed": run.passed,
        "speedup": round(own.speedup, 3),
        "speedup_with_libraries": round(run.speedup, 3),
        "variant_share": round(sum(k.variant_launches for k in tuned) / sum(k.launches for k in tuned), 3),
        "kernels": [kernel.replace(name=short_name(kernel.name)).model_dump() for kernel in tuned],
    }


def summarise(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """An application with no entry has no share of variants."""
    return {
        "applications": sum(row.get("passed", False) and row["speedup"] >= _GAIN for row in rows),
        "variant_share": min((row["variant_share"] for row in rows if "variant_share" in row), default=0),
        "llvm_route": round(
            1 - sum(len(row["without_llvm"]) for row in rows) / (sum(row["launched_kernels"] for row in rows) or 1), 3
        ),
    }

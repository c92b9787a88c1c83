"""Every trial of a workspace as CSV."""

import csv
from collections.abc import Iterator
from pathlib import Path

from passsearch.formats.export import exporting
from passsearch.formats.inventory import Inventory, load_folder
from passsearch.formats.manifest import Manifest
from passsearch.formats.results.trials import TrialStore
from passsearch.formats.results.verdict import Verdict
from passsearch.report.progress import store_files
from passsearch.transforms.words import describe_recipe

COLUMNS = (
    "kernel", "source", "arch", "kernel_key", "block", "conditions", "trial", "status", "microseconds", "speedup",
    "error", "route", "recipe", "recipe_json", "detail",
)  # fmt: skip

Cell = str | float | None


def write_trials(inventory: Inventory, manifest: Manifest, path: Path) -> int:
    """Returns the number of trials."""
    count = 0
    # Without the byte-order mark, Excel takes the file for a local code page.
    with exporting(path, "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for row in _rows(inventory, manifest):
            writer.writerow(map(_inert, row))
            count += 1
    return count


def _rows(inventory: Inventory, manifest: Manifest) -> Iterator[tuple[Cell, ...]]:
    verdicts = load_folder(inventory.workspace.trials, Verdict).values()
    identities = [
        *(verdict.kernel for verdict in verdicts),
        *(entry.kernel for entry in manifest.entries),
        *(kernel.identity for kernel in inventory.kernels),
    ]
    names = {identity.key: (identity.name, identity.unit, identity.arch) for identity in identities}
    unknown = ("", "", "")
    for store in sorted(store_files(inventory.workspace), key=lambda store: names.get(store.kernel_key, unknown)):
        # The prefixes keep a spreadsheet from reading a hash such as 1234e567 as a number.
        place = (*names.get(store.kernel_key, unknown), f"k{store.kernel_key}", store.block, f"c{store.conditions}")
        for number, trial in enumerate(TrialStore(store.path), 1):
            recipe = trial.recipe
            outcome = (number, trial.status, trial.microseconds, trial.speedup, trial.error)
            described = (recipe.route, describe_recipe(recipe), recipe.model_dump_json(exclude_defaults=True))
            yield *place, *outcome, *described, trial.detail


def _inert(cell: Cell) -> Cell:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and (cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@"))):
        return f"'{cell}"
    return cell

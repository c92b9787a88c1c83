"""The suite's stored timing tables: every recipe that a search tried on the H100, with its time."""

import gzip
import json

from benchmarks.results import FOLDER
from passsearch.evaluate.targets import find_targets
from passsearch.formats.inventory import Inventory
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.search.leaders import Leaders

TABLES = FOLDER / "h100"


def read_table(program: str) -> list[Trial]:
    """Each of the suite's programs has one kernel."""
    rows = map(json.loads, gzip.decompress((TABLES / f"{program}.jsonl.gz").read_bytes()).splitlines())
    return [Trial.model_validate({name: value for name, value in row.items() if name != "kernel"}) for row in rows]


def inherit_leaders(inventory: Inventory) -> None:
    """A search starts from the leaders of a target's other trial stores, and times them afresh."""
    for target in find_targets(inventory, None):
        program = target.kernel.identity.unit.partition("/")[0]
        store = TrialStore(inventory.workspace.trials / f"{target.key}.table.jsonl")
        if (TABLES / f"{program}.jsonl.gz").exists() and not store.path.exists():
            for trial in Leaders(read_table(program)).best():
                store.append(trial)

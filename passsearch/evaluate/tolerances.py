"""Gives kernels the tolerances that passsearch.toml names for them."""

from collections.abc import Sequence
from dataclasses import replace

from passsearch.compile.selection import lambda_places
from passsearch.errors import warn
from passsearch.evaluate.targets import Target
from passsearch.formats.capture import Identity
from passsearch.formats.inventory import Inventory
from passsearch.formats.kernel_names import select
from passsearch.formats.project.settings import Settings
from passsearch.formats.project.tolerance import Tolerance


def kernel_tolerances(inventory: Inventory) -> dict[Identity, Tolerance]:
    """The first table that matches a kernel counts."""
    found: dict[Identity, Tolerance] = {}
    tables = Settings.of(inventory.workspace.root).tolerances
    namings = inventory.namings(lambda_places(inventory, (table.kernel for table in tables)))
    for table in tables:
        if not (kernels := select(table.kernel, namings)):
            warn(f"the tolerance for {table.kernel!r} matches no captured kernel.")
        for kernel in kernels:
            found.setdefault(kernel, Tolerance(table.rtol, table.atol))
    return found


def with_tolerances(inventory: Inventory, targets: Sequence[Target]) -> list[Target]:
    tolerances = kernel_tolerances(inventory)
    return [replace(target, own_tolerance=tolerances.get(target.kernel.identity)) for target in targets]

"""The project's promises, as far as its recordings bear them out, and the launches that no variant could take."""

import contextlib
from collections import defaultdict

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.selection import lambda_places
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import warn
from passsearch.formats.capture import Identity
from passsearch.formats.inventory import Inventory
from passsearch.formats.kernel_names import bare_name, select
from passsearch.formats.project.promises import Promises
from passsearch.formats.project.settings import Settings
from passsearch.formats.results.profile import Profile
from passsearch.guard.admission import launch_obstacle
from passsearch.guard.reasons import Reason


def promises_of(inventory: Inventory) -> dict[Identity, Promises]:
    stated = Settings.of(inventory.workspace.root).promises
    namings = inventory.namings(lambda_places(inventory, stated.restrict))
    restricted = {kernel for pattern in stated.restrict for kernel in select(pattern, namings)}
    unedited = stated.unedited_graphs and not any(profile.edits_graphs for profile in inventory.profiles)
    return {kernel: Promises(kernel in restricted, unedited) for kernel in namings}


def warn_of_lost_launches(inventory: Inventory, profile: Profile) -> None:
    stated, promises = Settings.of(inventory.workspace.root).promises, promises_of(inventory)
    if stated.unedited_graphs and profile.edits_graphs:
        warn("the promise unedited-graphs is refused: the application changed a graph's node.")
    namings = inventory.namings(lambda_places(inventory, stated.restrict))
    for pattern in (pattern for pattern in stated.restrict if not select(pattern, namings)):
        warn(f"the promise restrict for {pattern!r} matches no captured kernel.")
    launched, lost = {row.kernel for row in profile.rows}, defaultdict[str, dict[str, None]](dict)
    with contextlib.closing(Sandbox()) as sandbox:
        for kernel in (kernel for kernel in inventory.kernels if kernel.identity.key in launched):
            name, promised = bare_name(kernel.code.name), promises[kernel.identity]
            launches = [recording.launch for recording in inventory.recordings.get(kernel.identity.key, {}).values()]
            for reason in filter(None, (launch_obstacle(launch, promised.unedited_graphs) for launch in launches)):
                lost[reason][name] = None
            if promised.restrict:
                summary = KernelCompiler(UnitCode.load(inventory.workspace, kernel.capture), kernel.code).summary(
                    sandbox
                )
                if any(map(summary.is_in_place, launches)):
                    warn(
                        f"the promise restrict is refused for {name}: it writes through a pointer that equals another."
                    )
    for reason, names in lost.items():
        shown = ", ".join(list(names)[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
        is_open = reason == Reason.GRAPH and not any(seen.edits_graphs for seen in inventory.profiles)
        hint = " This run changed no graph's node; docs/launches.md says when the promise is safe." * is_open
        warn(f"no variant could take launches of {shown}: {reason}.{hint}")

"""A stored guard's conditions and launch maps, and what the generated guard would decide at a recorded launch."""

from collections.abc import Iterable, Iterator

import passsearch.guard.disjoint  # noqa: F401
from passsearch.errors import DeclinedError
from passsearch.formats.guard import Guard
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.conditions import Condition
from passsearch.guard.functor import SeesFunctor
from passsearch.guard.launch_maps import Geometry, LaunchMap, mapped
from passsearch.guard.reasons import Reason
from passsearch.guard.rule import rules


def conditions_of(guard: Guard) -> list[Condition]:
    """Raises DeclinedError for one that is not known, as `maps_of` does."""
    # The others may read the functor.
    return sorted(rules(Condition, guard.all_conditions), key=lambda condition: not isinstance(condition, SeesFunctor))


def maps_of(guard: Guard) -> list[LaunchMap]:
    return rules(LaunchMap, guard.all_launch_maps)


def guard_of(conditions: Iterable[Condition], maps: Iterable[LaunchMap], keeps_occupancy: bool = False) -> Guard:
    stored = dict.fromkeys(condition.stored for condition in conditions)
    return Guard.of(stored, [launch_map.stored for launch_map in maps], keeps_occupancy)


def launched(maps: Iterable[LaunchMap], launch: Launch) -> Launch | None:
    """What a variant is launched with. None where its shape does not divide the launch, or would break its clusters."""
    geometry = mapped(maps, Geometry(launch.grid, launch.block, launch.shared_bytes))
    if not geometry or (_has_clusters(launch) and geometry[:2] != (launch.grid, launch.block)):
        return None
    return launch.replace(**geometry._asdict())


def _has_clusters(launch: Launch) -> bool:
    return launch.cluster not in (None, (1, 1, 1))


def launch_obstacle(launch: Launch, in_graphs: bool) -> str:
    """Why no variant could take it, if so."""
    if launch.cooperative or launch.extended:
        return Reason.COOPERATIVE if launch.cooperative else Reason.ATTRIBUTE
    return Reason.GRAPH if launch.in_graph and not in_graphs else ""


def refusal(guard: Guard, recording: Recording) -> str:
    """Why the original would run; empty if the variant would."""
    try:
        return next(filter(None, _refusals(guard, recording)), "")
    except DeclinedError as error:
        return str(error)


def _refusals(guard: Guard, recording: Recording) -> Iterator[str]:
    """In the order of the guard's own checks."""
    launch, conditions, maps = recording.launch, conditions_of(guard), maps_of(guard)
    yield launch_obstacle(launch, in_graphs=True)
    yield from (condition.refusal(recording) for condition in conditions if not condition.ASKS_THE_DRIVER)
    if not launched(maps, launch):
        yield Reason.CLUSTER if launched(maps, launch.replace(cluster=None)) else Reason.SHAPE
    yield Reason.ORDER if launch.programmatic and guard.needs_order else ""
    yield launch_obstacle(launch, guard.in_graphs)
    yield from (condition.refusal(recording) for condition in conditions if condition.ASKS_THE_DRIVER)


def applied_guard(stored: Guard, needed: Guard) -> Guard:
    """A stored guard that implies the needed one is good enough. What it asks beyond that is still checked."""
    own, required = conditions_of(stored), conditions_of(needed)
    is_implied = all(any(condition.implies(wanted) for condition in own) for wanted in required)
    is_weaker = needed.keeps_occupancy > stored.keeps_occupancy or needed.in_graphs != stored.in_graphs
    if not is_implied or maps_of(stored) != maps_of(needed) or is_weaker:
        raise DeclinedError("its guard is not the one that its recipe needs")
    beyond = (condition for condition in own if not any(wanted.implies(condition) for wanted in required))
    guard = guard_of((*required, *beyond), maps_of(needed), stored.keeps_occupancy)
    return guard.replace(in_graphs=needed.in_graphs, needs_order=needed.needs_order)


def guard_words(guard: Guard, arch: str) -> list[str]:
    """All must hold for the variant to run."""
    try:
        words = [rule.words() for rule in (*conditions_of(guard), *(() if guard.grid else maps_of(guard)))]
    except DeclinedError as error:
        words = [str(error)]
    words += ["as many of its blocks can be resident as of the original's"] * guard.keeps_occupancy
    words += ["the launch waits for the kernel before it"] * guard.needs_order
    kind = "not cooperative" if guard.in_graphs else "neither cooperative nor in a graph"
    return [f"the GPU is {arch}, and the launch is {kind}", *dict.fromkeys(filter(None, words))]

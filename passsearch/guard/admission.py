"""A stored guard's conditions and launch maps, and what the generated guard would decide at a recorded launch."""

from collections.abc import Iterable

import passsearch.guard.disjoint  # noqa: F401
from passsearch.errors import DeclinedError
from passsearch.formats.guard import Guard
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.conditions import Condition
from passsearch.guard.launch_maps import Geometry, LaunchMap, mapped
from passsearch.guard.rule import rules


def conditions_of(guard: Guard) -> list[Condition]:
    """Raises DeclinedError for one that is not known, as `maps_of` does."""
    return rules(Condition, guard.all_conditions)


def maps_of(guard: Guard) -> list[LaunchMap]:
    return rules(LaunchMap, guard.all_launch_maps)


def guard_of(conditions: Iterable[Condition], maps: Iterable[LaunchMap], keeps_occupancy: bool = False) -> Guard:
    stored = dict.fromkeys(condition.stored for condition in conditions)
    return Guard.of(stored, [launch_map.stored for launch_map in maps], keeps_occupancy)


def launched(maps: Iterable[LaunchMap], launch: Launch) -> Launch | None:
    """What a variant is launched with. None where its shape does not divide the launch."""
    geometry = mapped(maps, Geometry(launch.grid, launch.block, launch.shared_bytes))
    return geometry and launch.replace(**geometry._asdict())


def refusal(guard: Guard, recording: Recording) -> str:
    """Why the original would run; empty if the variant would."""
    if recording.launch.cooperative or recording.launch.extended:
        return "cooperative launches and launches with attributes always run the original"
    try:
        conditions, maps = conditions_of(guard), maps_of(guard)
    except DeclinedError as error:
        return str(error)
    reasons = (condition.refusal(recording) for condition in conditions)
    return next(
        filter(None, reasons), "" if launched(maps, recording.launch) else "the new shape does not divide the launch"
    )


def applied_guard(stored: Guard, needed: Guard) -> Guard:
    """A stored guard that implies the needed one is good enough. What it asks beyond that is still checked."""
    own, required = conditions_of(stored), conditions_of(needed)
    is_implied = all(any(condition.implies(wanted) for condition in own) for wanted in required)
    if not is_implied or maps_of(stored) != maps_of(needed) or needed.keeps_occupancy > stored.keeps_occupancy:
        raise DeclinedError("its guard is not the one that its recipe needs")
    beyond = (condition for condition in own if not any(wanted.implies(condition) for wanted in required))
    return guard_of((*required, *beyond), maps_of(needed), stored.keeps_occupancy)


def guard_words(guard: Guard, arch: str) -> list[str]:
    """All must hold for the variant to run."""
    try:
        words = [rule.words() for rule in (*conditions_of(guard), *(() if guard.grid else maps_of(guard)))]
    except DeclinedError as error:
        words = [str(error)]
    words += ["as many of its blocks can be resident as of the original's"] * guard.keeps_occupancy
    return [f"the GPU is {arch}, and the launch is an ordinary one", *dict.fromkeys(filter(None, words))]

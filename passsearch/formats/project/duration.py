"""Lengths of time as people write them."""

import math
import re

from passsearch.errors import shortened

_MAX_LENGTH = 100
_UNITS = {
    0.001: ("ms", "msec", "msecs", "millisecond", "milliseconds"),
    1: ("s", "sec", "secs", "second", "seconds"),
    60: ("m", "min", "mins", "minute", "minutes"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    86400: ("d", "day", "days"),
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names}
# As in 1h30, a last number counts in the next smaller unit.
_SMALLER = {86400: 3600, 3600: 60, 60: 1}
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(e[+-]?\d+)?\s*(?:([a-z]+)\.?(?:,?\s+and\s+|,?\s*)|\Z)")
# A clock has three fields, since 1:30 is minutes to some and hours to others. Slurm puts days in front.
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")


def seconds_in(text: str) -> float:
    # ISO 8601 writes PT1H30M.
    seconds = _seconds(text.strip().lower().removeprefix("pt")) if len(text) <= _MAX_LENGTH else 0
    if not 0 < seconds < math.inf:
        raise ValueError(
            f"{shortened(text, _MAX_LENGTH)!r} is not a length of time. Write it as in 90s, 5 min, 1h30 or 1:30:00"
        )
    return seconds


def _seconds(text: str) -> float:
    """0 where the text is not understood."""
    if clock := _CLOCK.fullmatch(text):
        return sum(float(field) * unit for field, unit in zip(clock.groups("0"), (86400, 3600, 60, 1), strict=True))
    total, position, implied = 0.0, 0, 1
    while position < len(text):
        part = _PART.match(text, position)
        if not part or not (unit := _SECONDS.get(part[3]) if part[3] else implied):
            return 0
        total += float(part[1] + (part[2] or "")) * unit
        position, implied = part.end(), _SMALLER.get(int(unit), 0)
    return total

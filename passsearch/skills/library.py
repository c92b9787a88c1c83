"""The user's library, laid over the starter library that ships with passsearch."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from passsearch.errors import PassSearchError, warn
from passsearch.formats.locking import locked
from passsearch.formats.skill import MAX_VERIFICATIONS, Library, Skill, Verification
from passsearch.toolchain import DATA

STARTER = DATA / "starter_skills.json"
MIN_GAIN = 1.03
_RETIRING_LOSSES = 8
_MAX_SKILLS = 1000

# By their ids.
Skills = dict[str, Skill]


def is_enabled() -> bool:
    return os.environ.get("PASSSEARCH_SKILLS") != "off"


def serves_searches() -> bool:
    """Changes to recipes have not been seen to shorten a search, so they must be asked for."""
    return is_enabled() and bool(os.environ.get("PASSSEARCH_SKILLS"))


def named_path() -> Path | None:
    named = os.environ.get("PASSSEARCH_SKILLS")
    return Path(named).absolute() if named and named not in ("on", "off") else None


def library_path() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return named_path() or data / "passsearch" / "skills.json"


def load_skills() -> Skills:
    files = (path for path in (STARTER, library_path()) if path.exists())
    return {skill.id: skill for path in files for skill in Library.load(path).skills}


def usable_skills() -> Skills:
    """For a search, which is worth more than its library."""
    try:
        skills = load_skills() if is_enabled() else {}
    except (PassSearchError, OSError) as error:
        warn(f"no skills are used: {error}")
        return {}
    return {name: skill for name, skill in skills.items() if serves_searches() or not skill.change}


@contextlib.contextmanager
def editing() -> Iterator[Skills]:
    """Searches that end together take turns. A library that cannot be read is left as it is."""
    path = library_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path):
        skills = load_skills()
        yield skills
        shipped = {skill.id: skill for skill in Library.load(STARTER).skills} if STARTER.exists() else {}
        own = [skill for skill in skills.values() if skill != shipped.get(skill.id)]
        kept = sorted(own, key=lambda skill: (skill.retired, skill.losses_in_a_row, -skill.wins))[:_MAX_SKILLS]
        Library(skills=tuple(sorted(kept, key=lambda skill: skill.id))).save(path)


def admit(skills: Skills, new: Skill) -> None:
    """A duplicate adds its evidence, and evidence from another kernel brings a retired skill back."""
    old = skills.setdefault(new.id, new)
    known = set(map(_place, old.verified))
    if fresh := [seen for seen in new.verified if _place(seen) not in known]:
        verified = sorted((*old.verified, *fresh), key=lambda seen: -seen.speedup)[:MAX_VERIFICATIONS]
        if set(verified) != set(old.verified):
            old = old.replace(tags=Counter(old.tags) + Counter(new.tags), verified=verified)
        skills[new.id] = old.replace(losses_in_a_row=0, retired=False)


def note_outcomes(skills: Skills, winners: set[str], losers: Iterable[str]) -> None:
    """Once for each search, however many kernels it had."""
    for name in winners & skills.keys():
        skills[name] = skills[name].replace(wins=skills[name].wins + 1, losses_in_a_row=0)
    for name in (set(losers) - winners) & skills.keys():
        losses = skills[name].losses_in_a_row + 1
        skills[name] = skills[name].replace(losses_in_a_row=losses, retired=losses >= _RETIRING_LOSSES)


def _place(seen: Verification) -> tuple[str, str, str]:
    return seen.gpu, seen.unit, seen.kernel

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from passsearch.cli import options
from passsearch.errors import FormatError, PassSearchError
from passsearch.formats.skill import Library, Skill
from passsearch.report.terminal import console, printable, say, table
from passsearch.skills.library import admit, editing, library_path, load_skills

group = typer.Typer(
    help="List, show and share what searches have learned.", no_args_is_help=True, rich_markup_mode=None
)


@group.command("list")
def list_skills(as_json: options.JsonOption = False) -> None:
    """List the skills, the best verified first."""
    skills = sorted(load_skills().values(), key=lambda skill: (skill.retired, -_best(skill)))
    if as_json:
        print(json.dumps(list(map(_fields, skills)), indent=2))
        return
    rows = [
        (
            skill.id,
            "retired" if skill.retired else skill.scope,
            f"{_best(skill):.2f}x",
            str(len(skill.verified)),
            ", ".join(dict.fromkeys(seen.gpu for seen in skill.verified)),
            skill.name,
        )
        for skill in skills
    ]
    console().print(table(("Skill", "Scope", ">Best", ">Kernels", "Verified on", "Name"), rows))
    say(f"What your searches learn is kept in {library_path()}.")


@group.command()
def show(skill: Annotated[str, typer.Argument(metavar="ID", help="A skill's id, or the start of it.")]) -> None:
    """Show one skill, and where it was verified."""
    found = _find(skill)
    lines = [f"{found.id}: {found.name}", found.description, ""]
    lines += [json.dumps(found.change.parts)] if found.change else ["Model-written:", found.body]
    lines += ["", f"Traits: {', '.join(sorted(found.tags, key=lambda tag: -found.tags[tag]))}"]
    lines += [f"Searches won: {found.wins}; lost in a row: {found.losses_in_a_row}" + "; retired" * found.retired]
    lines += [f"Verified: {v.speedup:.2f}x on {v.kernel} in {v.unit}, {v.gpu} ({v.arch})" for v in found.verified]
    say(printable("\n".join(lines)))


@group.command()
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    chosen: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all but the retired.")] = None,
) -> None:
    """Write skills to a file. They name the kernels and source files that they were verified on."""
    skills = list(map(_find, chosen)) if chosen else [skill for skill in load_skills().values() if not skill.retired]
    if file.exists() and file.stat().st_size and not _is_an_export(file):
        raise PassSearchError(f"{file} exists, and is not an export of skills. Name another file.")
    Library(skills=tuple(skills)).save(file)
    say(f"Skills in {file}: {len(skills)}")


@group.command("import")
def import_skills(file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Add a file's skills to the library. Duplicates merge."""
    incoming = Library.load(file).skills
    with editing() as skills:
        before = len(skills)
        for skill in incoming:
            admit(skills, skill)
    say(f"New skills: {len(skills) - before} of {len(incoming)}. The library is {library_path()}.")


def _is_an_export(file: Path) -> bool:
    try:
        return file.resolve() != library_path().resolve() and bool(Library.load(file).skills)
    except FormatError:
        return False


def _find(start: str) -> Skill:
    found = [skill for name, skill in load_skills().items() if name.startswith(start)]
    if len(found) != 1:
        count = "several skills'" if found else "no skill's"
        raise PassSearchError(f"{start!r} is the start of {count} id. `passsearch skills list` gives them.")
    return found[0]


def _best(skill: Skill) -> float:
    return max(seen.speedup for seen in skill.verified)


def _fields(skill: Skill) -> dict[str, Any]:
    change = skill.change.parts if skill.change else None
    return {"id": skill.id, "scope": skill.scope, **skill.model_dump(mode="json"), "change": change}

"""The result as files to review, and its way into the sources."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.evolve.source.definition import Definition, SourceFile, as_bytes, read_source, written_name
from passsearch.evolve.source.splices import Splice, spliced
from passsearch.formats.blobs import digest
from passsearch.formats.document import write_atomically
from passsearch.formats.locking import locked
from passsearch.formats.results.evolution import Edit, Result
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.workspace import Workspace

PATCH, RESULT = "rewrite.patch", "result.json"


def edits_of(splices: Iterable[Splice], root: Path) -> tuple[Edit, ...]:
    return tuple(
        Edit(
            file=str(old.path.relative_to(root)),
            file_digest=digest(as_bytes(old.contents)),
            span=(start, end),
            text=text,
        )
        for old, start, end, text in splices
    )


def patch_for(file: str, old: str, new: str) -> bytes:
    """A unified diff, as `git apply` and `patch -p1` take it in the project root."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    # A tab ends a name that has spaces.
    name = file + "\t" * (" " in file)
    lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return as_bytes(
        "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    )


def save_result(folder: Path, result: Result | None, originals: Iterable[Definition], root: Path) -> None:
    """An earlier result goes when fresh runs no longer bear any out."""
    (folder / RESULT).unlink(missing_ok=True)
    (folder / PATCH).unlink(missing_ok=True)
    if result:
        contents = {str(definition.path.relative_to(root)): definition.contents for definition in originals}
        write_atomically(folder / PATCH, _patch(contents, result.edits))
        result.save(folder / RESULT)


def load_result(folder: Path) -> Result | None:
    return Result.load(folder / RESULT) if (folder / RESULT).exists() else None


def apply_result(workspace: Workspace, folder: Path) -> list[Path]:
    """Changes the sources only if both they and the patch are what was checked."""
    if not (result := load_result(folder)):
        raise PassSearchError("there is no rewrite to apply: none has beaten the tuned original.")
    with locked(workspace.root / result.file):
        patched = _patched(workspace.root, result, folder / PATCH)
        _write_all(patched)
    if (variant := result.variant) and variant.recipe.block:
        # The next `tune` of the patched kernel starts from the recipes of its other trial stores.
        store = TrialStore(
            workspace.trials / f"{result.rewritten.key}.{'x'.join(map(str, variant.recipe.block))}.evolved.jsonl"
        )
        speedup = round((variant.evidence.speedup or 0) / result.plain.speedup, 4)
        workspace.create()
        store.append(Trial(recipe=variant.recipe, status="ok", speedup=speedup))
    return list(patched)


def _write_all(contents: Mapping[Path, str]) -> None:
    """Half a patch might not build, so a failure puts the earlier files back."""
    with contextlib.ExitStack() as undoing:
        for path, text in contents.items():
            before = path.read_bytes()
            write_atomically(path, as_bytes(text))
            undoing.callback(write_atomically, path, before)
        undoing.pop_all()


def _patched(root: Path, result: Result, patch: Path) -> dict[Path, str]:
    reviewed, contents = patch.read_bytes(), {}
    for checked in result.edits or [result]:
        path = (root / checked.file).resolve()
        if not (path.is_relative_to(root) and path.is_file()) or digest(path.read_bytes()) != checked.file_digest:
            raise PassSearchError(
                f"{checked.file} has changed since the rewrite was checked. Rebuild, record and evolve again."
            )
        contents[checked.file] = read_source(path)
    readings = [result.edits] if result.edits else _early_edits(root, result)
    edits = next((edits for edits in readings if _patch(contents, edits) == reviewed), None)
    if edits is None:
        raise PassSearchError(f"{patch} is no longer what was checked. Apply it yourself, with `git apply`.")
    return {(root / file).resolve(): new for file, new in _edited(contents, edits).items()}


def _early_edits(root: Path, result: Result) -> list[Sequence[Edit]]:
    """An early result says only what takes the place of a function with the kernel's name."""
    named = SourceFile(root / result.file).functions_named(written_name(result.kernel.name))
    return [edits_of([Splice(found, found.start, found.end, result.source)], root) for found in named]


def _edited(contents: Mapping[str, str], edits: Sequence[Edit]) -> dict[str, str]:
    files = dict.fromkeys(edit.file for edit in edits)
    return {file: spliced(contents[file], ((*e.span, e.text) for e in edits if e.file == file)) for file in files}


def _patch(contents: Mapping[str, str], edits: Sequence[Edit]) -> bytes:
    return b"".join(patch_for(file, contents[file], new) for file, new in _edited(contents, edits).items())

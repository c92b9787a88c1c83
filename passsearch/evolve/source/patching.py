"""The result as files to review, and its way into the sources."""

import difflib
import re
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.evolve.source.definition import Definition, as_bytes, definitions_in, written_name
from passsearch.formats.blobs import digest
from passsearch.formats.document import write_atomically
from passsearch.formats.locking import locked
from passsearch.formats.results.evolution import Result
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.workspace import Workspace

PATCH, RESULT = "rewrite.patch", "result.json"


def patch_for(definition: Definition, file: str, source: str) -> bytes:
    """A unified diff, as `git apply` and `patch -p1` take it in the project root."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (definition.contents, definition.replaced(source)))
    # A tab ends a name that has spaces.
    name = file + "\t" * (" " in file)
    lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    return as_bytes(
        "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    )


def save_result(folder: Path, result: Result | None, definition: Definition) -> None:
    """An earlier result goes when fresh runs no longer bear any out."""
    (folder / RESULT).unlink(missing_ok=True)
    (folder / PATCH).unlink(missing_ok=True)
    if result:
        write_atomically(folder / PATCH, patch_for(definition, result.file, result.source))
        result.save(folder / RESULT)


def load_result(folder: Path) -> Result | None:
    return Result.load(folder / RESULT) if (folder / RESULT).exists() else None


def apply_result(workspace: Workspace, folder: Path) -> Path:
    """Changes the source only if both it and the patch are what was checked."""
    if not (result := load_result(folder)):
        raise PassSearchError("there is no rewrite to apply: none has beaten the tuned original.")
    path = (workspace.root / result.file).resolve()
    with locked(path):
        write_atomically(path, _patched(path, workspace.root, result, folder / PATCH))
    if (variant := result.variant) and variant.recipe.block:
        # The next `tune` of the patched kernel starts from the recipes of its other trial stores.
        store = TrialStore(
            workspace.trials / f"{result.rewritten.key}.{'x'.join(map(str, variant.recipe.block))}.evolved.jsonl"
        )
        speedup = round((variant.evidence.speedup or 0) / result.plain.speedup, 4)
        workspace.create()
        store.append(Trial(recipe=variant.recipe, status="ok", speedup=speedup))
    return path


def _patched(path: Path, root: Path, result: Result, patch: Path) -> bytes:
    reviewed = patch.read_bytes()
    if not path.is_relative_to(root) or digest(path.read_bytes()) != result.file_digest:
        raise PassSearchError(
            f"{result.file} has changed since the rewrite was checked. Rebuild, record and evolve again."
        )
    named = definitions_in(path, written_name(result.kernel.name))
    found = next((found for found in named if patch_for(found, result.file, result.source) == reviewed), None)
    if found is None:
        raise PassSearchError(f"{patch} is no longer what was checked. Apply it yourself, with `git apply`.")
    return as_bytes(found.replaced(result.source))

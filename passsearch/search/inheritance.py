"""Recipes that won before an edit, or on other recordings, another GPU or another toolchain."""

from pathlib import Path

from passsearch.errors import FormatError
from passsearch.evaluate.targets import Target
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import TrialStore
from passsearch.search.leaders import Leaders
from passsearch.search.space import Space
from passsearch.skills.changes import change_of
from passsearch.workspace import Workspace

_FROM_A_STORE = 4


def from_manifest(manifest: Manifest, target: Target) -> list[Recipe]:
    """Of this kernel's entries, the nearest first. Where it has none, its parameters may have changed."""
    own = target.kernel.identity
    alike = [
        e for e in manifest.entries if (e.kernel.unit, bare_name(e.kernel.name)) == (own.unit, bare_name(own.name))
    ]
    entries = [entry for entry in alike if entry.kernel.name == own.name] or alike
    entries.sort(key=lambda entry: (entry.kernel != own, entry.kernel.arch != own.arch))
    recipes = (v.recipe.replace(block=v.recipe.block or target.block) for entry in entries for v in entry.variants)
    return list({recipe.key: recipe for recipe in recipes}.values())


def from_stores(workspace: Workspace, target: Target, current: Path) -> list[Recipe]:
    recipes = []
    for path in sorted(set(workspace.trials.glob(f"{target.key}.*.jsonl")) - {current}):
        try:
            recipes += [trial.recipe for trial in Leaders(TrialStore(path)).best()[:_FROM_A_STORE]]
        except FormatError:
            continue
    return recipes


def refitted(recipe: Recipe, space: Space) -> Recipe:
    """Its ideas, with the sizes, the block and the rounding that the kernel has now."""
    return space.adopting([change_of(recipe)], space.llvm or space.vendor)

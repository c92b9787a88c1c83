"""The Python interface. The commands of the same names call it, and print what it returns."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from passsearch.compile.selection import matching
from passsearch.errors import PassSearchError, UsageError
from passsearch.formats.capture import Identity
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.project.settings import Settings
from passsearch.formats.project.tolerance import check_rtol
from passsearch.formats.results.profile import Profile
from passsearch.record.application import Application
from passsearch.record.session import record
from passsearch.record.settings import RecordOptions
from passsearch.report.kernels import KernelRow, list_kernels
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.pinning import pin
from passsearch.workflow.recipe_options import RecipeOptions, recipes_for, require_tolerance
from passsearch.workspace import Workspace, find_root

# These take up to a second to import, so each method imports its own.
if TYPE_CHECKING:
    from passsearch.report.results import Results
    from passsearch.workflow.trying import Evaluation
    from passsearch.workflow.verify import Verification

AnyPath = str | os.PathLike[str]


class Project:
    """A project with its workspace, settings and manifest. An option that is None is read from passsearch.toml."""

    def __init__(self, root: AnyPath | None = None, manifest: AnyPath | None = None) -> None:
        if not (start := Path(root or Path.cwd()).expanduser()).is_dir():
            raise PassSearchError(f"{start} is not a folder. Name the project's.")
        self.root = find_root(start)
        self._workspace = Workspace.of(self.root)
        self._is_manifest_named = manifest is not None
        self.manifest = self._workspace.manifest(None if manifest is None else Path(manifest))

    def kernels(self, kernel: str | None = None) -> list[KernelRow]:
        """The captured kernels, and whether each can be tuned."""
        return list_kernels(Inventory(self._workspace), kernel)

    def record(
        self,
        command: Sequence[AnyPath],
        *,
        launcher: str = "",
        kernel: str | None = None,
        launches: int = 3,
        max_bytes: int = 16 << 30,
        ranks: Sequence[int] = (),
        wait: float = 10.0,
    ) -> Profile:
        """Runs the application, times all of its kernels, and saves a few launches of each."""
        if min(launches, max_bytes, wait) <= 0:
            raise UsageError("launches, max_bytes and wait must be above 0.")
        shared = Settings.of(self.root).record
        options = RecordOptions(shared.kernel if kernel is None else kernel, launches, max_bytes, ranks, wait)
        return record(self._workspace, _application(command, launcher), options)

    def tune(
        self,
        *,
        kernel: str | None = None,
        budget: float | str | None = None,
        rtol: float | None = None,
        min_share: float | None = None,
        address: str | None = None,
        nodes: int = 1,
        bundle: bool = False,
        progress: bool = False,
    ) -> "Results":
        """Searches, and writes the confirmed variants to the manifest. With no GPU, it predicts."""
        from passsearch.report.live import LiveProgress, NoProgress
        from passsearch.report.results import gather
        from passsearch.search.tuner import tune
        from passsearch.workflow.configured import tuning

        options = tuning(Settings.of(self.root).tune, kernel, budget, rtol, min_share, "5m")
        with LiveProgress() if progress else contextlib.nullcontext(NoProgress()) as display:
            manifest = tune(self._workspace, self.manifest, replace(options, address=address, nodes=nodes), display)
        refresh_bundle(inventory := Inventory(self._workspace), self.manifest, create=bundle)
        return gather(inventory, manifest)

    def evaluate(
        self, kernel: str, recipes: Sequence[RecipeOptions], *, rtol: float | None = None
    ) -> "list[Evaluation]":
        """Compiles, checks and times each recipe on one kernel's main recording. It writes nothing."""
        from passsearch.workflow.trying import evaluate

        rtol = Settings.of(self.root).tune.rtol if rtol is None else check_rtol(rtol)
        return evaluate(Inventory(self._workspace), kernel, recipes, rtol)

    def pin(
        self, kernel: str, recipe: RecipeOptions, *, rtol: float = 0.0, bundle: bool = False
    ) -> dict[Identity, list[Variant]]:
        """Makes the recipe the entry of each kernel that matches. It is guarded, but not measured or checked."""
        require_tolerance(recipe, check_rtol(rtol))
        inventory = Inventory(self._workspace)
        kernels, choose = matching(inventory, kernel), partial(recipes_for, recipe, inventory)
        pinned = pin(inventory, self.manifest, kernels, choose, bool(recipe.shared_layout), rtol)
        refresh_bundle(inventory, self.manifest, create=bundle)
        return {kernel.identity: variants for kernel, variants in pinned.items()}

    def verify(
        self,
        command: Sequence[AnyPath],
        *,
        plain: AnyPath | None = None,
        launcher: str = "",
        compare: Sequence[AnyPath] | None = None,
        check: str | None = None,
        ignore: Sequence[str] | None = None,
        repeat: int = 1,
        min_speedup: float | None = None,
    ) -> "Verification":
        """Runs a release with and without its variants. A mismatch is among the `failures`, and does not raise."""
        from passsearch.workflow.configured import comparison
        from passsearch.workflow.verify import save_verification, verify

        chosen = comparison(Settings.of(self.root).verify, compare, check, ignore, repeat, min_speedup)
        result = verify(self._workspace, os.fspath(plain) if plain else None, _application(command, launcher), chosen)
        save_verification(self._workspace, self.manifest, result)
        return result

    def report(self, *, html: AnyPath | None = None, csv: AnyPath | None = None) -> "Results":
        """Each kernel's variants and their evidence, or why it has none."""
        from passsearch.report.html.page import write_page
        from passsearch.report.results import gather
        from passsearch.report.trials_csv import write_trials

        path, inventory = self.manifest, Inventory(self._workspace)
        files = [Path(file).resolve() for file in (html, csv, path) if file]
        if len(set(files)) < len(files):
            raise UsageError("--html, --csv and the manifest must be different files.")
        manifest = Manifest.load(path) if self._is_manifest_named else Manifest.load_or_empty(path)
        results = gather(inventory, manifest)
        if not results.kernels and not path.exists() and not (csv and any(self._workspace.trials.glob("*.jsonl"))):
            raise PassSearchError(
                f"there is nothing to report: no recording, and no {path}. Run `passsearch record` and `tune`."
            )
        if html:
            write_page(inventory, results, path, Path(html))
        return replace(results, exported_trials=write_trials(inventory, manifest, Path(csv))) if csv else results


def _application(command: Sequence[AnyPath], launcher: str) -> Application:
    if isinstance(command, str | os.PathLike):
        raise UsageError(f"the command is a list of words, as in ['./app', 'input.dat'], not {command!r}.")
    return Application(tuple(os.fspath(word) for word in command), launcher)

"""Where a project's root is, and how its workspace is laid out."""

import os
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import PassSearchError

WORKSPACE_NAME = ".passsearch"
MANIFEST_NAME = "passsearch.json"
SETTINGS_NAME = "passsearch.toml"
# How `auto` and `demo` tell the wrapper which project they build.
ROOT_VARIABLE = "PASSSEARCH_BUILT_ROOT"
# Begins the name of a unit that lies in a build tree, wherever that is.
IN_BUILD_TREE = "<build>/"
_OWNER_MARK = "passsearch-workspace"
_ROOT_MARKERS = (WORKSPACE_NAME, SETTINGS_NAME, ".git")


def _named_workspace() -> Path | None:
    named = os.environ.get("PASSSEARCH_DIR")
    return Path(named).resolve() if named else None


def marked_root(start: Path) -> Path | None:
    """The nearest folder with a root marker, else the topmost with a CMakeLists.txt."""
    folders, named = [start, *start.parents], _named_workspace()
    for folder in folders:
        # A workspace that is yet to be made counts, or the root would move after the first build.
        if folder / WORKSPACE_NAME == named or any((folder / marker).exists() for marker in _ROOT_MARKERS):
            return folder
    return next((folder for folder in reversed(folders) if (folder / "CMakeLists.txt").exists()), None)


def find_root(start: Path) -> Path:
    start = start.resolve()
    return marked_root(start) or start


def cmake_source(tree: Path) -> Path:
    value = (tree / "CMakeCache.txt").read_text(errors="surrogateescape").partition("\nCMAKE_HOME_DIRECTORY:INTERNAL=")
    return Path(value[2].partition("\n")[0]).resolve()


def _owner_of(dependency: Path, working: Path) -> Path | None:
    """The folder of the project that is being built, if this is one of its Meson subprojects or FetchContent's."""
    if dependency.parent.name == "subprojects" and (working / "meson-private").is_dir():
        return dependency.parents[1] if (working / "subprojects" / dependency.name).is_dir() else None
    if dependency.name.endswith("-src") and dependency.with_name(f"{dependency.name[:-4]}-build").is_dir():
        trees = (tree for tree in (working, *working.parents) if (tree / "CMakeCache.txt").is_file())
        return next((source for source in map(cmake_source, trees) if not source.is_relative_to(dependency)), None)
    return None


def source_root(source: Path) -> Path:
    """The root for a source file. With no marker, the working directory serves if it holds the file."""
    folder, working = source.resolve().parent, Path.cwd()
    # A dependency has a .git of its own, but its kernels run in the project that fetched it.
    owners = (_owner_of(above, working) for above in reversed((folder, *folder.parents)))
    if owner := next(filter(None, owners), None):
        return marked_root(owner) or owner
    return marked_root(folder) or (working if folder.is_relative_to(working) else folder)


def unit_name(source: Path, root: Path) -> str:
    """The name of a translation unit, equal in every checkout and build tree."""
    source, root = source.resolve(), root.resolve()
    for folder in source.parents:
        if root.is_relative_to(folder):
            break
        if (folder / "CMakeCache.txt").exists() and not (folder / "CMakeLists.txt").exists():
            return f"{IN_BUILD_TREE}{source.relative_to(folder)}"
    return os.path.relpath(source, root)


@dataclass(frozen=True)
class Workspace:
    root: Path
    path: Path

    @classmethod
    def of(cls, root: Path) -> "Workspace":
        return cls(root, _named_workspace() or root / WORKSPACE_NAME)

    @classmethod
    def here(cls) -> "Workspace":
        return cls.of(find_root(Path.cwd()))

    @property
    def captures(self) -> Path:
        return self.path / "captures"

    @property
    def code(self) -> Path:
        return self.path / "code"

    @property
    def recordings(self) -> Path:
        return self.path / "recordings"

    @property
    def memory(self) -> Path:
        return self.path / "memory"

    @property
    def profiles(self) -> Path:
        return self.path / "profiles"

    @property
    def trials(self) -> Path:
        return self.path / "trials"

    @property
    def verifications(self) -> Path:
        return self.path / "verifications"

    @property
    def incoming(self) -> Path:
        return self.path / "incoming"

    @property
    def builds(self) -> Path:
        return self.path / "builds"

    @property
    def evolutions(self) -> Path:
        return self.path / "evolutions"

    def manifest(self, named: Path | None = None) -> Path:
        return Path(named or os.environ.get("PASSSEARCH_MANIFEST") or self.root / MANIFEST_NAME).absolute()

    @property
    def is_ours(self) -> bool:
        """Whether passsearch made this folder, or found it empty. Only then may it delete from it."""
        return self.path.name == WORKSPACE_NAME or (self.path / _OWNER_MARK).exists()

    def create(self) -> None:
        """Recordings hold the application's data, so the workspace is private and git ignores it."""
        folders = (
            self.captures,
            self.code,
            self.recordings,
            self.memory,
            self.profiles,
            self.trials,
            self.incoming,
        )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not (self.path / _OWNER_MARK).exists() and (self.is_ours or not any(self.path.iterdir())):
                (self.path / _OWNER_MARK).touch()
                self.path.chmod(0o700)
                (self.path / ".gitignore").write_text("*\n")
            for folder in folders:
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise PassSearchError(
                f"cannot create the workspace {self.path}: {error.strerror}. "
                "Set PASSSEARCH_DIR to a folder you can write to."
            ) from error

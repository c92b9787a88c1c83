"""What a workspace holds, read so that one damaged file costs only itself."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from passsearch.errors import FormatError, PassSearchError, warn
from passsearch.formats.blobs import digest
from passsearch.formats.capture import Capture, CapturedKernel, Identity, code_store
from passsearch.formats.document import Document
from passsearch.formats.kernel_names import Naming, select
from passsearch.formats.kernel_names import bare_name as bare_name
from passsearch.formats.project.declarations import read_declarations, redeclared
from passsearch.formats.recording import Recording
from passsearch.formats.results.profile import Profile, shares_of_time
from passsearch.workspace import Workspace

_Stored = TypeVar("_Stored", bound=Document)


@dataclass(frozen=True)
class Kernel:
    capture: Capture
    code: CapturedKernel

    @cached_property
    def identity(self) -> Identity:
        return self.capture.identity(self.code)

    def __hash__(self) -> int:
        """The capture's own hash would read all of its kernels."""
        return hash(self.identity)


def load_folder(folder: Path, kind: type[_Stored]) -> dict[Path, _Stored]:
    """The readable documents, oldest first. Each of the others gets a warning."""
    documents = {}
    for path in sorted(folder.glob("*.json"), key=lambda path: (path.stat().st_mtime_ns, path.name)):
        try:
            documents[path] = kind.load(path)
        except FormatError as error:
            warn(error)
    return documents


class Inventory:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._digests: dict[Path, str | None] = {}

    @cached_property
    def captures(self) -> list[Capture]:
        """Oldest first. A build tree that has not seen the latest edit of a source is left out for that source."""
        declarations = read_declarations(self.workspace.root)
        every = [redeclared(saved, declarations) for saved in load_folder(self.workspace.captures, Capture).values()]
        versions: dict[str, list[str]] = defaultdict(list)
        for capture in (capture for capture in every if capture.source_digest):
            versions[capture.unit].append(capture.source_digest)
        latest = {unit: self._latest_version(unit, digests) for unit, digests in versions.items()}
        return [capture for capture in every if capture.source_digest in ("", latest.get(capture.unit))]

    def _latest_version(self, unit: str, digests: list[str]) -> str:
        on_disk = self._digest_of(self.workspace.root / unit) if len(set(digests)) > 1 else None
        return on_disk if on_disk and on_disk in digests else digests[-1]

    def _digest_of(self, file: Path) -> str | None:
        if file not in self._digests:
            self._digests[file] = digest(file.read_bytes()) if file.is_file() else None
        return self._digests[file]

    def inputs(self, capture: Capture) -> dict[Path, str]:
        """The source and its headers, with their digests at the time. Early captures know only the source."""
        listed = json.loads(code_store(self.workspace).get(capture.inputs)) if capture.inputs else {}
        listed = listed or {capture.unit: capture.source_digest}
        return {self.workspace.root / name: then for name, then in listed.items()}

    def edited_files(self, capture: Capture) -> list[Path]:
        """A file that is absent does not count, since a workspace may be copied without its sources."""
        return [file for file, then in self.inputs(capture).items() if self._digest_of(file) not in (None, then)]

    @cached_property
    def kernels(self) -> list[Kernel]:
        """Each identity once, from its latest capture."""
        every = (Kernel(capture, code) for capture in self.captures for code in capture.kernels)
        latest = {kernel.identity: kernel for kernel in every}
        return [latest[key] for key in sorted(latest, key=lambda key: (key.unit, key.name, key.arch, key.hash))]

    @cached_property
    def by_symbol(self) -> dict[str, list[Kernel]]:
        """The latest capture's first. Unlike `kernels`, it has both of two lambdas with one name and equal code."""
        found: dict[str, list[Kernel]] = defaultdict(list)
        for capture in reversed(self.captures):
            for code in capture.kernels:
                found[code.mangled].append(Kernel(capture, code))
        return dict(found)

    @cached_property
    def profiles(self) -> list[Profile]:
        return list(load_folder(self.workspace.profiles, Profile).values())

    @cached_property
    def recordings(self) -> dict[str, dict[Path, Recording]]:
        """By the key of their kernel's identity."""
        by_kernel: dict[str, dict[Path, Recording]] = defaultdict(dict)
        for path, recording in load_folder(self.workspace.recordings, Recording).items():
            by_kernel[recording.kernel.key][path] = recording
        return dict(by_kernel)

    @cached_property
    def time_shares(self) -> dict[str, float]:
        return shares_of_time(self.profiles)

    def require_captures(self) -> None:
        if not self.captures:
            raise PassSearchError(
                f"nothing is captured in {self.workspace.path}. Build with "
                "-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc or NVCC=passsearch-nvcc; "
                "a tree that is already built needs `cmake --build BUILD --clean-first` or `make -B`."
            )

    def namings(self, places: Mapping[Identity, str]) -> dict[Identity, Naming]:
        return {
            k.identity: Naming(k.code.name, k.capture.unit, k.code.mangled, places.get(k.identity, ""))
            for k in self.kernels
        }

    def matching(self, pattern: str | None, places: Mapping[Identity, str] | None = None) -> list[Kernel]:
        """`compile.selection` finds the `places` of lambdas, which takes LLVM."""
        self.require_captures()
        if pattern is None:
            return self.kernels
        if not (found := set(select(pattern, self.namings(places or {})))):
            raise PassSearchError(f"no captured kernel matches {pattern!r}. `passsearch kernels` lists them.")
        return [kernel for kernel in self.kernels if kernel.identity in found]

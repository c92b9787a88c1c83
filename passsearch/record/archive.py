"""Recordings in one file, which fit the same source under any toolchain. The demo and the tests carry theirs so."""

import zipfile
from collections.abc import Collection
from pathlib import Path

from passsearch.formats.inventory import Inventory
from passsearch.formats.recording import Recording, memory_store
from passsearch.formats.results.profile import Profile


def pack(inventory: Inventory, keys: Collection[str], path: Path) -> None:
    """Each of these kernels' last recording, and the profiles."""
    store = memory_store(inventory.workspace)
    recordings = [max(inventory.recordings[key].values(), key=lambda recording: recording.ordinal) for key in keys]
    chunks = {name for recording in recordings for name in recording.chunks}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for number, recording in enumerate(recordings):
            archive.writestr(f"recordings/{number}.json", recording.model_dump_json())
        for number, profile in enumerate(inventory.profiles):
            archive.writestr(f"profiles/{number}.json", profile.model_dump_json())
        for name in sorted(chunks):
            archive.writestr(f"memory/{name}", store.get(name))


def unpack(path: Path, inventory: Inventory) -> None:
    """Gives each recording to the captured kernel of its name."""
    workspace = inventory.workspace
    with zipfile.ZipFile(path) as archive:

        def members(folder: str) -> list[bytes]:
            return [archive.read(name) for name in archive.namelist() if name.startswith(f"{folder}/")]

        for chunk in members("memory"):
            memory_store(workspace).put(chunk)
        by_name = {kernel.code.name: kernel for kernel in inventory.kernels}
        for recording in (Recording.parse(text.decode(), str(path)) for text in members("recordings")):
            if kernel := by_name.get(recording.kernel.name):
                adopted = recording.replace(kernel=kernel.identity, cubin=kernel.capture.cubin)
                adopted.save(workspace.recordings / f"{kernel.identity.key}.{path.stem}.json")
        keys = {kernel.code.mangled: kernel.identity.key for kernel in inventory.kernels}
        for number, text in enumerate(members("profiles")):
            profile = Profile.parse(text.decode(), str(path))
            rows = [row.replace(kernel=keys.get(row.symbol, "")) for row in profile.rows]
            profile.replace(rows=rows).save(workspace.profiles / f"{path.stem}.{number}.json")

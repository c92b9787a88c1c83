"""Moves what the recorder wrote into the workspace's own formats."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from passsearch.errors import DeclinedError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import code_store
from passsearch.formats.guard import MAX_FUNCTOR_BYTES
from passsearch.formats.inventory import Inventory
from passsearch.formats.recording import Buffer, FunctorBytes, Launch, Recording, memory_store
from passsearch.formats.results.profile import Profile, ProfileRow, Skip
from passsearch.nvidia.names import stable_name
from passsearch.record.application import events, profile_rows
from passsearch.record.linking import Linker
from passsearch.record.selection import best_of_each_block, class_times, rank
from passsearch.record.variations import merged_variations

_PENDING = "0" * 32


class Intake:
    """One run's folder. The caller holds the workspace's lock."""

    def __init__(self, inventory: Inventory, folder: Path) -> None:
        self._inventory = inventory
        self._folder = folder
        self._linker = Linker(inventory)
        # Under separate compilation, every launch names one cubin with the whole program.
        self._cubin = cache(lambda name: (folder / "blobs" / name).read_bytes())
        self._stored = cache(code_store(inventory.workspace).put)
        self._launches: dict[str, list[tuple[dict[str, Any], Recording]]] = defaultdict(list)
        self._keys: dict[str, Counter[str]] = defaultdict(Counter)
        self._skips = [Skip(**event) for event in events(folder, "skip")]
        for event in events(folder, "launch"):
            self._link(event)

    def profile(self, command: Sequence[str], skips: Sequence[Skip]) -> Profile:
        rows = [part for row in profile_rows(self._folder) for part in self._attribute(row)]
        launched = {row.symbol for row in rows}
        found = [skip.replace(kernel=key) for skip in self._skips for key in self._keys_of(skip.symbol) or [""]]
        found += [skip for skip in skips if skip.symbol in launched]
        gpu = next((event["name"] for event in events(self._folder, "gpu")), "")
        edits_graphs = bool(events(self._folder, "graph-edit"))
        return Profile(
            command=tuple(command),
            gpu=gpu,
            rows=tuple(rows),
            skips=tuple(dict.fromkeys(found)),
            edits_graphs=edits_graphs,
            variations=merged_variations(events(self._folder, "profile"), self._keys_of),
        )

    def keep_best(self, profiles: Sequence[Profile], count: int) -> None:
        """Saves the best launches, and drops earlier recordings that they outrank."""
        for key, launches in self._launches.items():
            earlier = self._inventory.recordings.get(key, {})
            every: list[tuple[Any, Recording]] = [*launches, *earlier.items()]
            distinct = {_essence(recording): (tag, recording) for tag, recording in reversed(every)}
            best = best_of_each_block(rank(list(reversed(distinct.values())), class_times(profiles, key)), count)
            kept = [tag if isinstance(tag, Path) else self._save(tag, recording) for tag, recording in best]
            for path in earlier.keys() - kept:
                path.unlink(missing_ok=True)

    def _link(self, event: dict[str, Any]) -> None:
        symbol = event["symbol"]
        loaded = list(map(self._cubin, event["cubins"]))
        try:
            kernel, cubin = self._linker.link(symbol, loaded, event["fatbin_checksum"])
        except DeclinedError as error:
            self._skips.append(Skip(symbol=symbol, reason=str(error)))
            return
        recording = Recording(
            kernel=kernel.identity,
            symbol=symbol,
            cubin=self._stored(cubin),
            ordinal=event["ordinal"],
            launch=Launch(**event["launch"], functor=self._functor(event["buffers"])),
            buffers=tuple(_buffer(fields, defaultdict(lambda: _PENDING)) for fields in event["buffers"]),
        )
        self._keys[symbol][kernel.identity.key] += 1
        self._launches[kernel.identity.key].append((event, recording))

    def _functor(self, buffers: list[dict[str, Any]]) -> FunctorBytes | None:
        variables = (fields for fields in buffers if fields["kind"] == "variable" and fields.get("holds_pointers"))
        if not (largest := max(variables, key=lambda fields: fields["size"], default=None)):
            return None
        contents = (self._folder / "blobs" / largest["before"][0]).read_bytes()[:MAX_FUNCTOR_BYTES]
        return FunctorBytes(variable=stable_name(largest["name"]), contents=contents.hex())

    def _save(self, event: dict[str, Any], recording: Recording) -> Path:
        workspace = self._inventory.workspace
        store = memory_store(workspace)
        textures = event.get("textures", ())
        chunks = {name for fields in event["buffers"] for name in (*fields["before"], *fields["after"].values())}
        names = list(chunks.union(*(fields["contents"] for fields in textures)))
        with ThreadPoolExecutor(max_workers=8) as pool:
            stored = pool.map(lambda name: store.put((self._folder / "blobs" / name).read_bytes()), names)
            digests = dict(zip(names, stored, strict=True))
        recording = recording.replace(
            buffers=[_buffer(fields, digests) for fields in event["buffers"]],
            textures=[{**fields, "contents": [digests[name] for name in fields["contents"]]} for fields in textures],
        )
        path = workspace.recordings / f"{recording.kernel.key}.{digest(json.dumps(recording.fields()), 12)}.json"
        recording.save(path)
        return path

    def _keys_of(self, symbol: str) -> list[str]:
        """The kernels that ran under this symbol, else the latest captured."""
        return list(self._keys[symbol]) or [kernel.identity.key for kernel in self._linker.candidates(symbol)[:1]]

    def _attribute(self, row: ProfileRow) -> list[ProfileRow]:
        """CUPTI times kernels by name, so kernels that share a name share its time."""
        keys = self._keys_of(row.symbol) or [""]
        launches, nanoseconds = row.launches // len(keys), row.nanoseconds // len(keys)
        return [row.replace(kernel=key, launches=launches, nanoseconds=nanoseconds) for key in keys]


def _buffer(fields: dict[str, Any], digests: dict[str, str]) -> Buffer:
    before = [digests[name] for name in fields["before"]]
    after = {index: digests[name] for index, name in fields["after"].items()}
    return Buffer.model_validate({**fields, "before": before, "after": after})


def _essence(recording: Recording) -> tuple[object, ...]:
    """Equal for the same launch in another run or on another rank, where only addresses differ."""
    launch = recording.launch
    sizes = sorted(buffer.size for buffer in recording.buffers)
    geometry = launch.grid, launch.block, launch.shared_bytes
    return *geometry, launch.in_graph, recording.ordinal, recording.writes_memory, *sizes

"""Which of a cluster's nodes may work, and at what."""

import contextlib
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import passsearch
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import PassSearchError, warn
from passsearch.formats.blobs import digest
from passsearch.llvm.c_api import llvm_version
from passsearch.toolchain import cuda_tool_version, find_ptxas

_SURVEY_SECONDS = 90.0
_GATHERING_SECONDS = 300.0


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int
    # Whether the driver runs on it, so that it sees the workspace.
    is_home: bool

    @property
    def placement(self) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        return NodeAffinitySchedulingStrategy(self.id, soft=False)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        import ray

        return ray.remote(function).options(num_cpus=0, scheduling_strategy=self.placement).remote(*arguments)


def living_nodes() -> list[Node]:
    import ray

    home = ray.get_runtime_context().get_node_id()
    return [
        Node(
            node["NodeID"],
            _name(node),
            int(node["Resources"].get("CPU", 0)),
            int(node["Resources"].get("GPU", 0)),
            node["NodeID"] == home,
        )
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
    ]


def home_node() -> Node:
    return next(node for node in living_nodes() if node.is_home)


def _name(node: dict[str, Any]) -> str:
    """Ray names a node by its address, unless it was given a name."""
    given, address = node["NodeName"], node["NodeManagerAddress"]
    return f"{node['NodeManagerHostname'] if given == address else given} ({address})"


def usable_nodes(count: int, ptxas_paths: Sequence[str]) -> list[Node]:
    """Waits for `count` nodes. Each that would not compile as this host does is left out, with a warning."""
    import ray

    deadline = time.monotonic() + _GATHERING_SECONDS
    while len(nodes := living_nodes()) < count and time.monotonic() < deadline:
        time.sleep(0.5)
    if len(nodes) < count:
        warn(f"only {len(nodes)} of {count} nodes joined in {_GATHERING_SECONDS:g} s; the search goes on with those.")
    asked = [node.run(versions, ptxas_paths) for node in nodes]
    own, usable = versions(ptxas_paths), []
    ray.wait(asked, num_returns=len(asked), timeout=_SURVEY_SECONDS)
    for node, answer in zip(nodes, asked, strict=True):
        try:
            found = ray.get(answer, timeout=0)
        except (ray.exceptions.GetTimeoutError, ray.exceptions.TaskUnschedulableError):
            warn(f"the node {node.name} is refused: it does not answer.")
            continue
        except ray.exceptions.RayError as error:
            warn(f"the node {node.name} is refused: it cannot run passsearch ({str(error).splitlines()[-1][:200]}).")
            continue
        if others := [f"{tool} {found[tool]}, not {own[tool]}" for tool in found if found[tool] != own.get(tool)]:
            warn(f"the node {node.name} is refused: it has {'; '.join(others)} as on {socket.gethostname()}.")
        elif node.cpus and (missing := sorted(own.keys() - found.keys())):
            warn(f"the node {node.name} does not compile: it lacks {' and '.join(missing)}.")
            usable.append(replace(node, cpus=0))
        else:
            usable.append(node)
    return usable


def versions(ptxas_paths: Sequence[str]) -> dict[str, str]:
    """Of the tools that this host has. Two checkouts can share a version number, so the code is hashed too."""
    sources = sorted(Path(passsearch.__file__).parent.rglob("*.py"))
    found = {"passsearch": f"{passsearch.__version__}+{digest(b''.join(map(Path.read_bytes, sources)), 8)}"}
    with contextlib.suppress(PassSearchError), contextlib.closing(Sandbox()) as sandbox:
        found["LLVM"] = sandbox.call(llvm_version)
    with contextlib.suppress(PassSearchError, OSError):
        found["ptxas"] = " and ".join(sorted({cuda_tool_version(find_ptxas(path)) for path in ptxas_paths}))
    return found

"""Starts a search's actors: builders wherever there are CPUs, and a measurer for each GPU."""

import contextlib
import importlib
import pickle
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError, warn
from passsearch.formats.capture import capability
from passsearch.search.ray.actors import Job, NodeBuilder, NodeMeasurer
from passsearch.search.ray.nodes import Node, home_node
from passsearch.search.ray.shipping import Route, Source, remove_depot
from passsearch.workspace import Workspace

# Several processes a node, since parsing PTX holds Python's lock.
_CORES_PER_BUILDER = 4
# Each takes more calls than it has cores, so that none queues behind slow compiles while a core is idle.
_CALLS_PER_CORE = 2
_GPU_SECONDS = 90.0
_CLEANING_SECONDS = 3.0


@dataclass(frozen=True)
class Member:
    actor: Any
    # A measurer has a GPU's name, and a builder has cores on a node.
    name: str = ""
    cores: int = 0
    node: str = ""


@dataclass(frozen=True)
class Roster:
    """Handles to the actors. It can be passed to other actors."""

    builders: Sequence[Member]
    measurers: Sequence[Member]
    # By target: its own measurer, then those that would stand in. Empty if no GPU has its architecture.
    seats: dict[str, list[int]]
    # By kernel: its place among the job's, the hottest first.
    places: dict[str, int]

    @property
    def cores(self) -> int:
        return sum(builder.cores for builder in self.builders)


@contextlib.contextmanager
def hire(workspace: Workspace, nodes: Sequence[Node], job: Job, scratch: Path) -> Iterator[Roster]:
    import ray

    if not any(node.gpus for node in nodes):
        raise PassSearchError("the Ray cluster has no usable GPU node. Start one with --num-gpus, or drop --address.")
    if not any(node.cpus for node in nodes):
        raise PassSearchError("no node of the Ray cluster can compile. Run `passsearch doctor` on them.")
    (scratch / "job").write_bytes(pickle.dumps(job))
    direct, name, source = Route(workspace, scratch / "job"), secrets.token_hex(8), None
    routes = {node: direct if node.is_home else direct.through(name, node.id) for node in nodes}
    if not all(node.is_home for node in nodes):
        source = _start(Source, home_node(), direct, name=name, max_concurrency=_CORES_PER_BUILDER)
    try:
        builders = [
            Member(_start(NodeBuilder, node, routes[node], calls, max_concurrency=calls), cores=cores, node=node.id)
            for node in nodes
            for cores in _portions(node.cpus)
            if (calls := _CALLS_PER_CORE * cores)
        ]
        # Ray tells each which of the node's visible GPUs is its own.
        measurers = [(n, _start(NodeMeasurer, n, routes[n], num_gpus=1)) for n in nodes for _ in range(n.gpus)]
        kernels = dict.fromkeys(target.kernel.identity.key for target in job.targets)
        yield Roster(builders, *_seat(measurers, job), {key: place for place, key in enumerate(kernels)})
    finally:
        if source:
            ray.kill(source)
        removals = [node.run(remove_depot, route) for node, route in routes.items() if route.source]
        ray.wait(removals, num_returns=len(removals), timeout=_CLEANING_SECONDS)


def _start(kind: type, node: Node, *arguments: Any, **options: Any) -> Any:
    import ray

    actors: Any = ray.remote(kind)
    return actors.options(num_cpus=0, max_restarts=-1, scheduling_strategy=node.placement, **options).remote(*arguments)


def _portions(cores: int) -> list[int]:
    return [min(_CORES_PER_BUILDER, cores - start) for start in range(0, cores, _CORES_PER_BUILDER)]


def _seat(started: Sequence[tuple[Node, Any]], job: Job) -> tuple[list[Member], dict[str, list[int]]]:
    """Deals the targets out to the GPUs of their architecture."""
    import ray

    asked = [actor.device.remote() for _, actor in started]
    # That takes seconds, which pass while the actors start.
    importlib.import_module("ray.tune")
    ray.wait(asked, num_returns=len(asked), timeout=_GPU_SECONDS)
    measurers, capabilities, failures = [], [], []
    for (node, actor), answer in zip(started, asked, strict=True):
        try:
            name, found = ray.get(answer, timeout=0)
        except ray.exceptions.RayError as error:
            is_late = isinstance(error, ray.exceptions.GetTimeoutError)
            cause = "another job holds it." if is_late else str(getattr(error, "cause", error)).splitlines()[-1]
            failures.append(f"a GPU of the node {node.name} cannot be used: {cause}")
            ray.kill(actor)
            continue
        measurers.append(Member(actor, name))
        capabilities.append(found)
    if not measurers:
        raise PassSearchError(failures[0])
    for failure in failures:
        warn(failure)
    seats: dict[str, list[int]] = {}
    dealt: Counter[int] = Counter()
    for target in job.targets:
        wanted = capability(target.kernel.identity.arch)
        able = sorted((seat for seat, found in enumerate(capabilities) if found == wanted), key=dealt.__getitem__)
        seats[target.key] = sorted(able, key=lambda seat: measurers[seat].name != measurers[able[0]].name)
        dealt.update(able[:1])
    return measurers, seats

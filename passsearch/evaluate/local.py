"""Evaluates given recipes on this host, with no search and no Ray."""

import contextlib
from collections.abc import Iterator

from passsearch.errors import DeclinedError
from passsearch.evaluate.builder import Builder
from passsearch.evaluate.measurer import ExecutorFactory, Measurer
from passsearch.evaluate.replayed import LocalWorkers, ReplayEvaluator
from passsearch.evaluate.targets import Target
from passsearch.formats.capture import capability
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.replay.probe import has_gpu
from passsearch.workspace import Workspace


def local_executor() -> ExecutorFactory | None:
    return GpuExecutor if has_gpu() else None


@contextlib.contextmanager
def replaying(workspace: Workspace, builder: Builder, target: Target, rtol: float) -> Iterator[ReplayEvaluator]:
    """Raises DeclinedError, with the reason, where the target's launches cannot be replayed here."""
    if not (executor := local_executor()):
        raise DeclinedError("this host has no GPU to time it on")
    with contextlib.closing(Measurer(workspace, [target], rtol, executor)) as measurer:
        if measurer.device()[1] != capability(arch := target.kernel.identity.arch):
            raise DeclinedError(f"this host's GPU does not run {arch} code")
        with contextlib.closing(LocalWorkers(builder, measurer)) as workers:
            evaluator = ReplayEvaluator(workers, target, builder.traits(target.kernel.identity.key).summary)
            if obstacle := evaluator.open().obstacle:
                raise DeclinedError(obstacle)
            yield evaluator

"""Replays a test project's recordings, against its own kernels or against recipes."""

from passsearch.evaluate.builder import Builder, Built
from passsearch.replay.executor import Case
from passsearch.replay.gpu_executor import GpuExecutor


class Replayer:
    def __init__(self, project):
        self.project = project
        self.inventory = inventory = project.inventory
        recordings = [recording for found in inventory.recordings.values() for recording in found.values()]
        self.executor = GpuExecutor(project.workspace, recordings)
        self.builder = Builder(project.workspace, inventory.kernels, inventory.captures, 1)

    def cases(self, kernel, inputs="recorded"):
        summary = self.builder.traits(kernel.identity.key).summary
        found = self.inventory.recordings.get(kernel.identity.key, {})
        return [Case(path.stem, recording, summary, inputs) for path, recording in found.items()]

    def candidate(self, kernel, recipe):
        built = self.builder.build(kernel.identity.key, recipe, 120, in_whole_unit=True)
        assert isinstance(built, Built), built.detail
        return built.candidate

    def close(self):
        self.executor.close()
        self.builder.close()

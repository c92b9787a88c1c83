import pytest

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.nvidia.assemble import Assembler
from tests.project import Project


class Hazards:
    """The kernels of hazards.cu, as one compiler captured them."""

    def __init__(self, project, compiler, sandbox):
        project.add("hazards.cu")
        project.capture("-c", "hazards.cu", compiler=compiler)
        (self.capture,) = project.inventory.captures
        self.compiler, self.sandbox = compiler, sandbox
        self.unit = UnitCode.load(project.workspace, self.capture)
        self.assembler = Assembler.of(project.workspace, self.capture)
        self.kernels = {code.name: KernelCompiler(self.unit, code) for code in self.capture.kernels}

    def compile(self, name, **fields):
        passes = {} if fields.get("route") == "vendor" else {"route": "llvm", "passes": DEFAULT_PASSES}
        return self.kernels[name].compile(Recipe(**{**passes, **fields}), self.sandbox)

    def ptx(self, name, **fields):
        return self.compile(name, **fields).fragment.text

    def summary(self, name):
        return self.kernels[name].summary(self.sandbox)


@pytest.fixture(scope="session", params=["nvcc", "clang"])
def hazards(request, tmp_path_factory, sandbox):
    return Hazards(Project(tmp_path_factory.mktemp("hazards")), request.param, sandbox)

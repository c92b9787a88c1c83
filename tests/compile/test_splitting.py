"""A unit of many kernels costs in proportion to them, and gives the code that stored entries name."""

import passsearch
from passsearch.compile import stages
from passsearch.compile.splitting import compilers_for
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.nvidia.assemble import Assembler
from passsearch.workflow.checking import check
from tests.project import SCALE


def starting_point(compiler, sandbox):
    if obstacle := compiler.llvm_obstacle(sandbox):
        return obstacle
    text = sandbox.call(stages.optimise, compiler.prepared_ir(sandbox), Recipe(route="llvm"), as_ptx=False)
    return text, compiler.summary(sandbox)


def test_a_part_of_a_unit_prepares_each_kernel_to_the_same_ir(hazards):
    for part in compilers_for(hazards.unit, hazards.capture.kernels, hazards.sandbox):
        assert len(part.unit.bitcode) < len(hazards.unit.bitcode) / 2
        whole = hazards.kernels[part.kernel.name]
        assert starting_point(part, hazards.sandbox) == starting_point(whole, hazards.sandbox), part.kernel.name


def many_kernels(project, count):
    project.capture("-c", project.write("k.cu", "".join(SCALE.replace("scale", f"k{i}") for i in range(count))))


def test_no_command_reads_or_assembles_the_whole_unit_for_each_kernel(project, monkeypatch):
    many_kernels(project, 20)
    whole = UnitCode.load(project.workspace, project.inventory.captures[0]).bitcode
    seen = []

    def watch(owner, name, describe):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(describe(*a)) or real(*a, **k))

    watch(KernelCompiler, "_extract", lambda compiler, *_: "whole" if compiler.unit.bitcode == whole else "part")
    watch(Assembler, "assemble", lambda *_: "ptxas")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    api = passsearch.Project(project.root)
    assert [row.route for row in api.kernels()] == ["llvm"] * 20
    api.pin("k.cu", passsearch.RecipeOptions(no_alias=True))
    assert check(project.inventory, project.manifest, Manifest.load(project.manifest)) == []
    assert seen == ["part"] * 40 + ["ptxas"] + ["part"] * 20

    # One that was compiled from the whole unit, as a search's is, applies among the others.
    api.pin("^k7$", passsearch.RecipeOptions(block=[128]))
    assert "whole" in seen
    project.release("-c", "k.cu", env={"PASSSEARCH_STRICT": "1"})
    assert project.has_variant("k.o")


def test_ir_that_cannot_be_read_closes_only_the_llvm_route(project, sandbox):
    many_kernels(project, 5)
    (capture,) = project.inventory.captures
    unit = UnitCode.load(project.workspace, capture)
    unit.bitcode = b"damaged"
    obstacles = [compiler.llvm_obstacle(sandbox) for compiler in compilers_for(unit, capture.kernels, sandbox)]
    assert len(obstacles) == 5 and all("cannot read the device IR" in obstacle for obstacle in obstacles)

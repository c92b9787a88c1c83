import pytest

from passsearch.cli import prepare
from passsearch.evaluate.builder import Builder
from passsearch.formats.lowerings import prepared_path
from tests.mlir_project import COLUMNS, configure, without_mlir
from tests.project import SCALE

MAIN = '#include "columns.mlir.h"\nint main() { return launch_columns(256, 256, nullptr, nullptr, 0.5f); }\n'
STRICT = {"PASSSEARCH_STRICT": "1"}


def test_a_host_without_mlir_needs_the_prepared_file_and_then_releases_from_it(project):
    source = project.write("my kernels/columns.mlir", COLUMNS)
    project.write("main.cpp", MAIN)
    bare = without_mlir(project)
    refusal = " ".join(configure(project, "passsearch-cc", env=bare, status=1).stderr.split())
    assert "columns.mlir needs MLIR" in refusal and "passsearch[mlir]" in refusal

    prepare.run([source])
    configure(project, "passsearch-cc", env=bare)
    project.run("cmake", "--build", "build", env=bare)
    (kernel,) = project.inventory.kernels
    assert kernel.identity.unit == "my kernels/columns.mlir"
    builder = Builder(project.workspace, [kernel], [], 1)
    pipelines = builder.traits(kernel.identity.key).mlir_pipelines
    builder.close()
    assert {"unroll-and-jam<8>", "unroll-and-jam<2>,unroll<4>", "unroll<4>,unroll-and-jam<2>"} <= set(pipelines)

    assert "passsearch[mlir]" in project.passsearch("pin", ".", "--mlir", "unroll<3>", env=bare, status=1).stderr
    project.passsearch("pin", ".", "--mlir", "unroll-and-jam<8>", "--no-alias", env=bare)
    releasing = {**bare, **STRICT, "PASSSEARCH_MANIFEST": str(project.manifest)}
    source.touch()
    project.run("cmake", "--build", "build", env=releasing)
    assert project.has_variant("build/app")

    source.write_text(COLUMNS.replace("0 to 64", "0 to 32"))
    assert "out of date" in project.run("passsearch-cc", "--mlir", source, env=bare, status=1).stderr
    prepared_path(source).write_bytes(b"cut off")
    assert "damaged" in project.run("passsearch-cc", "--mlir", source, status=1).stderr


def test_clang_builds_and_releases_the_generated_source(loops):
    project, source = loops.project, "generated/loops.mlir.cu"
    elsewhere = {"PASSSEARCH_DIR": str(project.root / "clang")}
    project.capture("-c", source, compiler="clang", env=elsewhere)
    project.passsearch("pin", "exchange", "--mlir", "unroll<2>", env=elsewhere)
    project.release("-c", source, "-o", "release.o", compiler="clang", env=STRICT)
    assert project.has_variant("release.o")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("math.fma", "math.fmx", "bad.mlir:8:"),
        ("memref<8x65536xf32>", "memref<?x65536xf32>", "must be a memref with a static shape"),
        (" kernel {", " {", "has no kernel"),
        ("gpu.return", 'gpu.printf "done"\ngpu.return', "no printf"),
    ],
)
def test_a_file_that_cannot_be_built_gets_one_clear_error(project, old, new, message):
    project.write("bad.mlir", COLUMNS.replace(old, new))
    done = project.run("passsearch-cc", "--mlir", "bad.mlir", "generated", "90", "/", status=1)
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_a_cuda_kernel_with_an_mlir_stage_builds_plainly_without_mlir(project):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    assert "written in MLIR" in project.passsearch("pin", "scale", "--mlir", "fuse", status=1).stderr
    project.passsearch("pin", "scale", "--no-alias", "--mlir", "canonicalize,cse")
    project.release("-c", "k.cu", env=STRICT)
    assert project.has_variant("k.o")
    assert "passsearch[mlir]" in project.release("-c", "k.cu", env=without_mlir(project)).stderr
    assert not project.has_variant("k.o")

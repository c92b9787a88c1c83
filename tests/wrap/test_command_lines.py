"""Whatever the command line, the wrapper's status, diagnostics and outputs are the plain compiler's."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from passsearch import toolchain
from passsearch.nvidia.elf import sections
from tests.install_compilers import FOLDER
from tests.project import MAIN, SCALE, Project, clang, compiler_command, link_flags

both_compilers = pytest.mark.parametrize("compiler", ["nvcc", "clang"])
NEEDS_MACROS = 'static_assert(ONE == 1 && sizeof(TEXT) == 4, "");\n' + SCALE.replace(
    "2.5f", "ONE * sizeof(TEXT) * 0.3f"
)


def round_trip(project, *arguments, output="k.o", compiler="nvcc", env=None):
    """Captures, pins and releases. Returns the release build's run."""
    project.capture(*arguments, compiler=compiler, env=env)
    assert not project.has_variant(output)
    project.passsearch("pin", "scale", "--no-alias", "--block", "128")
    done = project.release(*arguments, compiler=compiler, env={"PASSSEARCH_STRICT": "1", **(env or {})})
    assert project.has_variant(output), done.stderr
    return done


@both_compilers
def test_nested_options_files_with_spaces_and_quotes(project, compiler):
    project.write("a b/k.cu", NEEDS_MACROS)
    include = "--options-file {}" if compiler == "nvcc" else "@{}"
    project.write("inner.rsp", '-DONE=1 "-DTEXT=unsigned int"\n-c')
    project.write("outer.rsp", f'{include.format("inner.rsp")} "a b/k.cu" -o k.o')
    round_trip(project, *include.format("outer.rsp").split(), compiler=compiler)
    assert [kernel["source"] for kernel in project.kernels()] == ["a b/k.cu"]


def test_split_long_and_forwarded_spellings(project):
    project.write("k.cu", NEEDS_MACROS)
    words = ["-Xcompiler", "-DONE=1", "-Xcompiler", "-Werror", "-D", 'TEXT="a b"', "-diag-suppress", "177"]
    round_trip(project, *words, "--generate-code=arch=compute_90,code=sm_90", "--compile", "k.cu", "--output-file=k.o")


def test_flags_from_the_environment_count_once(project):
    project.write("k.cpp", NEEDS_MACROS)
    environment = {"NVCC_PREPEND_FLAGS": "-x cu -DONE=1 -maxrregcount=64", "NVCC_APPEND_FLAGS": "-DTEXT=int"}
    assert round_trip(project, "-c", "k.cpp", env=environment).stderr == ""
    assert project.entries()[0]["variants"][0]["toolchain"]["ptxas_flags"] == ["-maxrregcount=64"]


@both_compilers
def test_paths_with_spaces(tmp_path, compiler):
    project = Project(tmp_path / "my project")
    project.write("k.cu", SCALE)
    (tmp_path / "t m p").mkdir()
    round_trip(
        project,
        "-c",
        "k.cu",
        "-o",
        "o ut.o",
        output="o ut.o",
        compiler=compiler,
        env={"TMPDIR": str(tmp_path / "t m p")},
    )
    assert list((tmp_path / "t m p").iterdir()) == []


@both_compilers
def test_dependency_files_are_the_plain_ones_plus_the_manifest(project, compiler):
    project.write("k.cu", SCALE)
    words = ("-c", "k.cu", "-o", "k.o", "-MD", "-MF", "k.d", "-MT", "target")
    project.run(*compiler_command(compiler), *words)
    plain = (project.root / "k.d").read_text()
    project.capture(*words, compiler=compiler)
    assert (project.root / "k.d").read_text() == plain
    round_trip(project, *words, compiler=compiler)
    released = (project.root / "k.d").read_text()
    assert released.replace(f" \\\n    {project.manifest}", "") == plain != released


@both_compilers
def test_a_captured_object_holds_the_plain_compilers_code(project, compiler):
    project.write("k.cu", SCALE)

    def contents():
        found = sections((project.root / "k.o").read_bytes())
        return {name: data for name, data in found.items() if name not in (".strtab", ".symtab")}

    project.run(*compiler_command(compiler), "-c", "k.cu")
    plain = contents()
    project.capture("-c", "k.cu", compiler=compiler)
    assert contents() == plain and plain[".nv_fatbin"]


def test_only_the_tuned_architecture_changes(project):
    project.write("k.cu", SCALE)
    codes = ("-gencode", "arch=compute_80,code=[sm_80,sm_90,compute_80]", "-gencode", "arch=compute_90a,code=sm_90a")
    project.run("passsearch-cc", "nvcc", *codes, "-c", "k.cu")
    assert sorted(kernel["arch"] for kernel in project.kernels()) == ["sm_80", "sm_90", "sm_90a"]
    project.passsearch("pin", "scale", "--no-alias")
    tuned = [entry for entry in project.entries() if entry["kernel"]["arch"] == "sm_90"]
    project.manifest.write_text(json.dumps({"version": 1, "entries": tuned}))
    project.run("passsearch-cc", f"--manifest={project.manifest}", "nvcc", *codes, "-c", "k.cu", "--keep")
    kept = [path for path in project.root.iterdir() if path.suffix in (".cubin", ".ptx")]
    assert len(kept) == 5
    assert [path.name for path in kept if project.has_variant(path)] == ["k.compute_80.sm_90.cubin"]


def test_all_major_architectures(project):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu")
    project.passsearch("pin", "scale")
    assert project.release("-c", "k.cu", arch="all-major").stderr == ""
    assert project.has_variant("k.o")


def test_clang_with_two_architectures(project):
    project.write("k.cu", SCALE)
    round_trip(project, "--cuda-gpu-arch=sm_80", "-c", "k.cu", compiler="clang")
    assert [entry["kernel"]["arch"] for entry in project.entries()] == ["sm_80", "sm_90"]


def test_separate_compilation_links_and_refuses_tighter_bounds(project):
    project.write("a.cu", "__device__ float f(float);\n" + SCALE.replace("x[j] * 2.5f", "f(x[j])") + MAIN)
    project.write("b.cu", "__device__ float f(float x) { return sinf(x); }")
    round_trip(project, "-dc", "a.cu", "b.cu", output="a.o")
    project.run("nvcc", "-arch=sm_90", "a.o", "b.o", "-o", "app")
    project.run("./app")
    assert ".maxntid" not in project.passsearch("show", "scale", "--ptx").stdout
    refused = project.passsearch("pin", "scale", "--block", "128", "--min-blocks", "16", status=1)
    assert "separate compilation" in refused.stderr


@pytest.mark.parametrize(
    ("words", "output", "reason"),
    [
        (["-ptx"], "k.ptx", "no object"),
        (["-cubin"], "k.cubin", "no object"),
        (["-dlto", "-dc"], "k.o", "-dlto"),
        (["-G", "-c"], "k.o", "-G"),
        (["-arch=compute_90", "-c"], "k.o", "only PTX"),
    ],
)
def test_outputs_that_cannot_be_tuned_are_built_plainly_with_the_reason(project, words, output, reason):
    project.write("k.cu", SCALE)
    project.run("passsearch-cc", "nvcc", *words, "k.cu")
    assert (project.root / output).stat().st_size
    assert [(kernel["tunable"], reason in kernel["reason"]) for kernel in project.kernels()] == [(False, True)]


def test_other_outputs_leave_a_capture_and_a_release_build_alone(project):
    project.write("k.cu", SCALE)
    round_trip(project, "-c", "k.cu", "--threads", "2", "-gencode", "arch=compute_80,code=sm_80", "-Xptxas", "-v")
    project.capture("-ptx", "k.cu")
    assert project.release("-ptx", "k.cu", env={"PASSSEARCH_STRICT": "1"}).stderr == ""
    project.passsearch("check", "k.o")
    assert len(project.inventory.kernels) == 2


def test_clangs_separate_compilation_is_built_plainly_with_the_reason(project):
    project.write("k.cu", SCALE)
    project.capture("-fgpu-rdc", "-c", "k.cu", compiler="clang")
    assert (project.root / "k.o").exists() and "-fgpu-rdc" in project.kernels()[0]["reason"]


@both_compilers
@pytest.mark.parametrize("words", [["--version"], ["-E", "k.cu"], ["-c", "missing.cu"], ["--no-such-flag", "k.cu"]])
def test_other_calls_answer_as_the_compiler_does(project, compiler, words):
    project.write("k.cu", SCALE)
    plain = project.run(*compiler_command(compiler), *words, status=None)
    wrapped = project.capture(*words, compiler=compiler, status=plain.returncode)
    assert (wrapped.stdout, wrapped.stderr) == (plain.stdout, plain.stderr)


@both_compilers
def test_compile_and_link_several_inputs_one_of_them_empty(project, compiler):
    project.write("k.cu", SCALE)
    project.write("empty.cu", "")
    project.write("main.c", 'int puts(const char*);\nint main() { return puts("ran") < 0; }')
    project.run("cc", "-c", "main.c")
    round_trip(
        project, "k.cu", "empty.cu", "main.o", "-o", "app", *link_flags(compiler), output="app", compiler=compiler
    )
    assert project.run("./app").stdout == "ran\n"


def test_cuda_12_captures_releases_and_links(project):
    nvcc = (FOLDER / "cuda12" / "bin" / "nvcc", "-ccbin", shutil.which("c++"), "-arch=sm_90", "k.cu", "-o", "app")
    assert "release 12" in project.run(nvcc[0], "--version").stdout
    project.write("k.cu", SCALE + MAIN)
    project.run("passsearch-cc", *nvcc)
    project.passsearch("pin", "scale", "--no-alias")
    project.run("passsearch-cc", "--manifest=passsearch.json", *nvcc)
    project.passsearch("check", "app")
    project.run("./app")


def test_static_library(project):
    project.write("k.cu", SCALE)
    round_trip(project, "-lib", "k.cu", "-o", "libk.a", output="libk.a")
    assert project.run("ar", "t", "libk.a").stdout.count(".o") == 1


@pytest.mark.parametrize(
    ("compiler", "language", "name"),
    [("nvcc", "-x cu", "k.cpp"), ("nvcc", "--x=cu", "k.inl"), ("nvcc", "-x cu", "k"), ("clang", "-xcuda", "k.inl")],
)
def test_cuda_in_a_file_of_any_name(project, compiler, language, name):
    project.write(name, SCALE)
    round_trip(project, *language.split(), "-c", name, "-o", "k.o", compiler=compiler)


@pytest.mark.parametrize(("compiler", "flag"), [("nvcc", "-lineinfo"), ("clang", "-gline-tables-only")])
def test_line_tables_still_match_the_manifest(project, compiler, flag):
    project.write("k.cu", SCALE)
    round_trip(project, "-c", "k.cu", compiler=compiler)
    project.release("-c", "k.cu", flag, compiler=compiler, env={"PASSSEARCH_STRICT": "1"})
    assert project.has_variant("k.o")


def test_kept_files_appear_where_they_were_asked_for(project):
    project.write("k.cu", SCALE)
    names = {}
    for folder in ("plain", "wrapped"):
        (project.root / folder).mkdir()
        words = ("-c", "k.cu", "--keep", "--keep-dir", folder)
        round_trip(project, *words) if folder == "wrapped" else project.run(*compiler_command("nvcc"), *words)
        names[folder] = sorted(os.listdir(project.root / folder))
    assert names["wrapped"] == names["plain"]


@pytest.mark.parametrize(
    ("compiler", "colour"), [("nvcc", "-Xcompiler=-fdiagnostics-color"), ("clang", "-fcolor-diagnostics")]
)
def test_diagnostics_print_once_in_colour_and_an_error_leaves_no_object(project, compiler, colour):
    project.write("k.cu", '#warning "careful"\n' + SCALE)
    plain = project.run(*compiler_command(compiler), colour, "-c", "k.cu")
    assert "\x1b[" in plain.stderr
    assert round_trip(project, colour, "-c", "k.cu", compiler=compiler).stderr == plain.stderr
    (project.root / "k.o").unlink()
    project.write("k.cu", SCALE + "syntax error")
    plain = project.run(*compiler_command(compiler), "-c", "k.cu", status=None)
    for wrapped in (project.capture, project.release):
        assert wrapped("-c", "k.cu", compiler=compiler, status=plain.returncode).stderr == plain.stderr
        assert not (project.root / "k.o").exists()


def test_stacked_wrappers_caches_and_scripts_do_not_loop(project):
    project.write("k.cu", SCALE)
    project.write("bin/nvcc", '#!/bin/sh\necho called >> calls\nexec nvcc "$@"\n').chmod(0o755)
    project.write("bin/ccache", '#!/bin/sh\necho "$@" >> cached\nexec "$@"\n').chmod(0o755)
    folders = (toolchain.INSTALLED / "toolchain_wrappers", project.root / "bin", os.environ["PATH"])
    environment = {"PATH": os.pathsep.join(map(str, folders))}
    stack = ("passsearch-cc", "passsearch-cc", "ccache", "passsearch-nvcc", "-arch=sm_90")
    project.run(*stack, "-c", "k.cu", env=environment)
    project.passsearch("pin", "scale")
    project.run("nvcc", "-arch=sm_90", "-c", "k.cu", env={**environment, "PASSSEARCH_MANIFEST": str(project.manifest)})
    assert project.has_variant("k.o") and (project.root / "calls").read_text() == "called\n" * 4
    project.run(*stack, "--version", env=environment)
    assert (project.root / "cached").read_text().count("\n") == 1


def test_the_clang_shim_takes_its_compiler_from_the_environment(project):
    project.write("k.cu", SCALE)
    project.run(
        "passsearch-clang++", *compiler_command("clang")[1:], "-c", "k.cu", env={"PASSSEARCH_COMPILER": clang()}
    )
    assert [kernel["route"] for kernel in project.kernels()] == ["llvm"]


def test_a_script_that_calls_nvcc_for_cpp_files_works_through_the_shim(project):
    project.write("k.cpp", SCALE)
    project.write("nvcc_wrapper", '#!/bin/sh\nexec nvcc -arch=sm_90 -x cu "$@"\n').chmod(0o755)
    environment = {"PATH": f"{toolchain.INSTALLED / 'toolchain_wrappers'}{os.pathsep}{os.environ['PATH']}"}
    project.run("./nvcc_wrapper", "-c", "k.cpp", env=environment)
    project.passsearch("pin", "scale")
    project.run("passsearch-cc", "--manifest", "passsearch.json", "./nvcc_wrapper", "-c", "k.cpp", env=environment)
    assert project.has_variant("k.o")


def test_an_unknown_flag_on_the_cicc_line_leaves_the_vendor_route(project):
    project.write("k.cu", SCALE)
    drifting = f'#!/bin/bash\n{shutil.which("nvcc")} "$@" 2> >(sed "s/ -tused / -tused -from-the-future /" >&2)\nwait\n'
    project.write("future/nvcc", drifting).chmod(0o755)
    project.run("passsearch-cc", "future/nvcc", "-arch=sm_90", "-c", "k.cu")
    assert [(k["route"], "no LLVM IR" in k["reason"]) for k in project.kernels()] == [("vendor", True)]
    project.passsearch("pin", "scale", "--block", "128", "--min-blocks", "4")
    project.run("passsearch-cc", "--manifest=passsearch.json", "future/nvcc", "-arch=sm_90", "-c", "k.cu")
    assert project.has_variant("k.o")


def test_parallel_builds_of_sources_with_one_base_name_do_not_collide(project):
    for index in range(6):
        project.write(f"{index}/k.cu", "static " + SCALE.lstrip().replace("2.5f", f"{index}.5f"))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda index: project.capture("-c", "k.cu", cwd=str(index)), range(6)))
    kernels = project.inventory.kernels
    assert len({kernel.identity.unit for kernel in kernels}) == len({kernel.code.hash for kernel in kernels}) == 6


def test_a_workspace_that_cannot_be_written_costs_only_the_capture(project):
    project.write("k.cu", SCALE)
    done = project.capture("-c", "k.cu", env={"PASSSEARCH_DIR": str(project.root / "k.cu" / "below a file")})
    assert (project.root / "k.o").exists() and "PASSSEARCH_DIR" in done.stderr


def test_wrong_usage_and_a_missing_compiler(project):
    assert "usage" in project.run("passsearch-cc", status=2).stderr
    assert "PASSSEARCH_COMPILER" in project.run("passsearch-cc", "no-such-nvcc", "-c", "k.cu", status=127).stderr

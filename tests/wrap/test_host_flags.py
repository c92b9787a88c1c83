"""A release object keeps what host flags give the plain one, and the build leaves the plain compiler's files."""

import shutil

import pytest

from passsearch.nvidia.plan.host_flags import guard_flags
from tests.project import MAIN, SCALE, Project, compiler_command, link_flags

STRICT = {"PASSSEARCH_STRICT": "1"}


@pytest.fixture(scope="module", params=["nvcc", "clang"])
def pinned(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pinned"))
    project.write("k.cu", SCALE + MAIN)
    project.capture("-c", "k.cu", compiler=request.param)
    project.passsearch("pin", "scale", "--no-alias", "--bundle")
    return project, request.param


def for_host(compiler, *flags):
    return [word for flag in flags for word in ("-Xcompiler" if compiler == "nvcc" else "-Xarch_host", flag)]


def guard_code(project):
    listing = project.run("objdump", "-dr", "k.o").stdout
    return "".join(part for part in listing.split("\n\n") if "<passsearch_guard_register>:" in part)


def test_the_guard_is_hardened_as_its_unit_is(pinned):
    project, compiler = pinned
    flags = for_host(compiler, "-fcf-protection=full", "-fstack-protector-all", "-mfunction-return=thunk-extern")
    project.release(*flags, "-c", "k.cu", compiler=compiler, env=STRICT)
    assert "IBT, SHSTK" in project.run("readelf", "-n", "k.o").stdout
    code = guard_code(project)
    assert all(sign in code for sign in ("endbr64", "__stack_chk_fail", "__x86_return_thunk"))


def test_a_sanitized_guard_holds_no_temporary_path(pinned):
    project, compiler = pinned
    flags = for_host(compiler, "-fsanitize=address", "-fsanitize=undefined")
    project.release(*flags, "-c", "k.cu", compiler=compiler, env=STRICT)
    assert "__asan" in guard_code(project) and b"guard.cpp" not in (project.root / "k.o").read_bytes()


def test_flags_that_would_break_the_guard_stay_with_the_unit(pinned):
    project, compiler = pinned
    flags = for_host(compiler, "-fshort-enums", "-fvisibility=hidden", "-mcmodel=large", "-fno-rtti", "-flto")
    project.release(*flags, "-c", "k.cu", compiler=compiler, env=STRICT)
    project.run(*compiler_command(compiler), "k.o", "-o", "app", *link_flags(compiler))
    project.run("./app")
    assert project.has_variant("app")


def test_which_flags_the_guard_shares():
    shared = "-march=haswell --param ssp-buffer-size=4 -specs=hardened -Wa,--noexecstack -D_FORTIFY_SOURCE=2 -fPIE"
    others = "-DN=1 -include a.h -MD -fprofile-arcs -Wa,-adhln=k.lst -fopt-info=k.txt -Xarch_device -ffast-math -flto"
    assert guard_flags(f"{others} {shared} -fshort-enums k.cu".split()) == shared.split()


@pytest.mark.parametrize("pinned", ["nvcc"], indirect=True)
@pytest.mark.parametrize(
    "flags",
    [
        "--objdir-as-tempdir -c -o out/k.o -MD -MF out/k.o.d -time t.csv",
        "-optf side.rsp -c -odir out -gencode arch=compute_80,code=sm_80 --fdevice-time-trace=trace",
        "-objtemp --keep -c -o out/k.o",
        "-c -MMD -g -Xcompiler --coverage,-fstack-usage,-gsplit-dwarf,-fopt-info-all=out/notes",
        "-o out/app --time=t.csv -Xlinker -Map=out/map -objtemp",
    ],
)
def test_side_files_are_the_plain_compilers(pinned, tmp_path, flags):
    def left_by(name, build):
        project = Project(shutil.copytree(pinned[0].root, tmp_path / name, ignore=shutil.ignore_patterns("*.o", "app")))
        project.write("side.rsp", "-objtemp -time t.csv")
        (project.root / "out").mkdir()
        done = build(project, "k.cu", *flags.split())
        files = {str(path.relative_to(project.root)) for path in project.root.rglob("*")}
        rows = [row.split(",")[1] for table in project.root.glob("t.csv") for row in table.read_text().splitlines()]
        return {file for file in files if not file.startswith(".passsearch")}, rows, done.stderr

    plain = left_by("plain", lambda project, *words: project.run(*compiler_command("nvcc"), *words))
    assert left_by("capture", Project.capture) == plain
    assert left_by("release", Project.release) == plain

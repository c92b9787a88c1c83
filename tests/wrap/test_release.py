"""Which entries a release build applies, and what it does when it cannot."""

import json
import shutil
import subprocess
import sys

import pytest

from passsearch.formats.manifest import Manifest
from tests.project import MAIN, SCALE, Project, link_flags

both_compilers = pytest.mark.parametrize("compiler", ["nvcc", "clang"])
# The C++ runtime demangles no symbol of over 1,024 characters.
TOO_LONG = "Tag" * 400
any_length = pytest.mark.parametrize("tag", ["Tag", TOO_LONG], ids=["short", "long"])
STRICT = {"PASSSEARCH_STRICT": "1"}


@pytest.fixture(scope="module")
def pinned_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pinned"))
    project.write("factor.h", "#ifndef FACTOR\n#define FACTOR 2.5f\n#endif\n")
    project.write("k.cu", '#include "factor.h"\n' + SCALE.replace("2.5f", "FACTOR") + SCALE.replace("scale", "other"))
    project.capture("-c", "k.cu")
    project.passsearch("pin", ".", "--no-alias", "--block", "128")
    return project


@pytest.fixture
def pinned(pinned_once, tmp_path):
    return Project(shutil.copytree(pinned_once.root, tmp_path / "copy"))


def variant_count(project, file="k.o"):
    symbols = set(project.run("strings", "-n", "20", file).stdout.split())
    return sum(symbol.startswith("_Z") and len(symbol.partition("__passsearch_")[2]) == 12 for symbol in symbols)


def edit_entries(project, change):
    manifest = json.loads(project.manifest.read_text())
    for entry in manifest["entries"]:
        change(entry["variants"][0])
    project.manifest.write_text(json.dumps(manifest))


@both_compilers
def test_a_manifest_applies_in_another_checkout_and_writes_nothing_there(tmp_path, compiler):
    source = "#include <cassert>\nnamespace {\n" + SCALE.replace("if (i < n)", "assert(n > 0); if (i < n)") + "}\n"
    source += "void use() { run_scale(nullptr, nullptr, 1); }"
    first, second = Project(tmp_path / "first"), Project(tmp_path / "a much longer path" / "second")
    first.capture("-c", first.write("src/k.cu", source), compiler=compiler)
    first.passsearch("pin", "scale", "--no-alias")
    shutil.copy(first.manifest, second.manifest)
    moved = second.write("src/k.cu", "// Lines\n// have moved.\n" + source)
    second.release("-c", moved, "-o", tmp_path / "k.o", compiler=compiler, env=STRICT)
    assert second.has_variant(tmp_path / "k.o")
    assert sorted(path.name for path in second.root.rglob("*")) == ["k.cu", "passsearch.json", "passsearch.toml", "src"]


def test_editing_a_header_makes_only_that_kernels_entry_stale(pinned):
    pinned.write("factor.h", "#define FACTOR 3.5f\n")
    warning = pinned.release("-c", "k.cu").stderr
    assert warning.count("passsearch: warning") == 1 and "scale is stale" in warning and "other" not in warning
    assert variant_count(pinned) == 1
    assert "passsearch: error" in pinned.release("-c", "k.cu", env=STRICT, status=1).stderr
    assert not (pinned.root / "k.o").exists()


@pytest.mark.parametrize(
    ("words", "arch", "cause"),
    [(["--use_fast_math"], "sm_90", "flags"), ([], "sm_80", "sm_80"), (["-Xptxas", "-O2"], "sm_90", "ptxas's flags")],
)
def test_a_changed_flag_or_architecture_gives_the_plain_kernel_and_one_warning(pinned, words, arch, cause):
    warning = pinned.release("-c", "k.cu", *words, arch=arch).stderr
    assert warning.count("\n") == 1 and "stale" in warning and cause in warning
    assert variant_count(pinned) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda variant: variant.update(ptx_hash="0" * 16, toolchain={**variant["toolchain"], "llvm": "21.0.0"}),
            "LLVM is",
        ),
        (lambda variant: variant["toolchain"].update(ptxas="12.0.1"), "ptxas is"),
        (lambda variant: variant["guard"].pop("disjoint"), "its guard"),
    ],
    ids=["llvm", "ptxas", "weakened-guard"],
)
def test_another_toolchain_or_an_edited_guard_is_stale(pinned, change, cause):
    edit_entries(pinned, change)
    assert cause in pinned.release("-c", "k.cu").stderr and variant_count(pinned) == 0
    assert cause in pinned.passsearch("check", status=1).stderr


def test_a_float_and_a_double_build_have_an_entry_each(pinned):
    pinned.capture("-c", "k.cu", "-DFACTOR=2.1", "-o", "double.o")
    pinned.passsearch("pin", "scale", "--no-alias")
    assert len(pinned.entries()) == 3
    for words in ([], ["-DFACTOR=2.1"]):
        pinned.release("-c", "k.cu", *words, env=STRICT)
        assert variant_count(pinned) == 2


def test_predicted_entries_apply_only_when_asked_for(pinned):
    edit_entries(pinned, lambda variant: variant["evidence"].update(kind="predicted"))
    assert pinned.release("-c", "k.cu").stderr == "" and variant_count(pinned) == 0
    pinned.release("-c", "k.cu", env={"PASSSEARCH_PREDICTED": "1"})
    assert variant_count(pinned) == 2


def test_an_unreadable_manifest_fails_the_build(pinned):
    pinned.manifest.write_text(pinned.manifest.read_text()[:200])
    error = pinned.release("-c", "k.cu", status=1).stderr
    assert str(pinned.manifest) in error and "cut off" in error and not (pinned.root / "k.o").exists()


def test_without_llvm_the_build_is_plain_and_says_why(pinned):
    done = pinned.release("-c", "k.cu", env={"PASSSEARCH_LLVM": str(pinned.root)})
    assert "PASSSEARCH_LLVM" in done.stderr and variant_count(pinned) == 0


def test_a_failure_after_splicing_gives_the_plain_object_and_a_warning(project):
    hungry = "__global__ void k(float* y) { float v[60];\n#pragma unroll\nfor (int i = 0; i < 60; i++) v[i] = y[i];"
    hungry += "__syncthreads();\n#pragma unroll\nfor (int i = 0; i < 60; i++) y[i] = v[59 - i]; }"
    project.write("k.cu", hungry)
    words = ("-c", "k.cu", "-Xptxas", "-warn-spills,-Werror")
    project.capture("-c", "k.cu")
    project.passsearch("pin", "k", "--route", "vendor", "--block", "1024", "--min-blocks", "2")
    edit_entries(project, lambda variant: variant["toolchain"].update(ptxas_flags=["-warn-spills", "-Werror"]))
    assert "ptxas failed" in project.release(*words).stderr
    assert (project.root / "k.o").exists() and not project.has_variant("k.o")


@both_compilers
def test_a_release_build_is_reproducible(project, compiler):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu", compiler=compiler)
    project.passsearch("pin", "scale", "--no-alias")
    objects = []
    for _ in range(2):
        project.release("-c", "k.cu", *(["-g"] if compiler == "nvcc" else []), compiler=compiler, env=STRICT)
        objects.append((project.root / "k.o").read_bytes())
    assert objects[0] == objects[1]


@both_compilers
@any_length
def test_a_template_gets_its_guard_in_every_unit_and_guards_are_local(project, compiler, tag):
    template = f"template <class T, class = struct {tag}> "
    template += SCALE.lstrip().partition("void run")[0].replace("float", "T")
    for name in "ab":
        project.write(
            f"{name}.cu", f"{template}void {name}(float* y) {{ scale<<<1, 1>>>(y, y, 1); }}" + MAIN * (name == "a")
        )
    project.capture("-c", "a.cu", compiler=compiler)
    project.passsearch("pin", "scale", "--no-alias")
    # Alone, the file that no entry names gets only a glance at the manifest.
    project.release("-c", "b.cu", "-o", "alone.o", compiler=compiler, env=STRICT)
    assert project.has_variant("alone.o")
    project.release("-c", "a.cu", "b.cu", compiler=compiler, env=STRICT)
    assert project.has_variant("a.o") and project.has_variant("b.o")
    assert "passsearch_guard" not in project.run("nm", "--extern-only", "a.o", "b.o").stdout
    project.release("a.o", "b.o", "-o", "app", *link_flags(compiler), compiler=compiler)
    project.run("./app")


@any_length
def test_a_weak_stub_that_reaches_its_units_own_variable_is_declined(project, tag):
    source = f"static __device__ int seen;\ntemplate <class T, class = struct {tag}>\n"
    source += "__global__ void k(T* y) { *y = seen++; }\n"
    project.write("k.cu", source + "void f(int* y) { k<<<1, 1>>>(y); }")
    project.capture("-c", "k.cu", compiler="clang")
    assert [(kernel["tunable"], "own copy" in kernel["reason"]) for kernel in project.kernels()] == [(False, True)]


@pytest.mark.parametrize(("compiler", "flag"), [("nvcc", "-Xcompiler=-flto"), ("clang", "-flto")])
def test_with_host_lto_launches_are_still_redirected(project, compiler, flag):
    project.write("k.cu", SCALE)
    project.capture("-c", "k.cu", flag, compiler=compiler)
    project.passsearch("pin", "scale")
    project.release("-c", "k.cu", flag, compiler=compiler, env=STRICT)
    assert "passsearch_guard_launch" in project.run("readelf", "--relocs", "--wide", "k.o").stdout


@both_compilers
def test_a_lambda_is_named_by_its_place_where_the_kernels_name_stays_mangled(project, compiler):
    each = f"template <class = struct {TOO_LONG}, class F> __global__ void each(F f) {{ f(threadIdx.x); }}\n"
    project.write("k.cu", each + "void advect(float* y) { each<<<1, 1>>>([=] __device__(int i) { y[i] += 1; }); }")
    project.capture("-c", "k.cu", *["--extended-lambda"] * (compiler == "nvcc"), compiler=compiler)
    assert [(kernel["name"][:2], kernel["label"]) for kernel in project.kernels()] == [("_Z", "k.cu:2")]
    project.passsearch("pin", "k.cu:2")
    assert len(Manifest.load(project.manifest).entries) == 1


@both_compilers
def test_swapped_lambdas_keep_their_own_entries(project, compiler):
    each = "template <class F> __global__ void each(F f) { f(threadIdx.x); }\nvoid advect(float* y) {\n%s\n%s\n}"
    add, double = (f"each<<<1, 1>>>([=] __device__(int i) {{ y[i] {change}; }});" for change in ("+= 1", "*= 3"))
    words = ("-c", "k.cu", *(["--extended-lambda"] if compiler == "nvcc" else []))
    project.write("k.cu", each % (add, double))
    project.capture(*words, compiler=compiler)
    assert sorted(k["label"] for k in project.kernels()) == [f"k.cu:{line}" for line in (3, 4)]
    first = min(project.inventory.kernels, key=lambda kernel: kernel.code.mangled)
    project.passsearch("pin", first.code.mangled.replace("$", r"\$"), "--passes", "instcombine")
    project.write("k.cu", each % (double, add))
    project.release(*words, compiler=compiler, env=STRICT)
    contents = (project.root / "k.o").read_bytes()
    assert b"__passsearch_" in contents and f"{first.code.mangled}__passsearch".encode() not in contents


def test_the_wrapper_imports_nothing_heavy():
    probe = "import sys, passsearch.wrap.launcher; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "numpy", "ray", "passsearch.wrap.build"} & set(modules)


@pytest.mark.parametrize("has_template", [False, True])
@pytest.mark.parametrize(
    ("compiler", "flags"), [("nvcc", "-MD -MF new.d"), ("nvcc", "-MMD"), ("clang", "-MD -MF new.d")]
)
def test_a_file_with_no_entry_is_cheap_and_still_depends_on_the_manifest(pinned, compiler, flags, has_template):
    if has_template:
        pinned.manifest.write_text(pinned.manifest.read_text().replace('"name": "other', '"name": "void other'))
    pinned.write("new.cu", SCALE)
    done = pinned.release("-c", "new.cu", *flags.split(), compiler=compiler, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "pydantic" not in done.stderr and "passsearch.wrap.outline" in done.stderr
    assert ("passsearch.nvidia.plan.nvcc" in done.stderr) == (has_template or flags == "-MMD")
    assert str(pinned.manifest) in (pinned.root / "new.d").read_text() and not pinned.has_variant("new.o")


@pytest.mark.parametrize("flags", [(), ("-MD", "-MF", "new.d")])
def test_a_file_with_no_entry_fails_as_the_compiler_does_and_with_a_damaged_manifest(pinned, flags):
    plain = pinned.run("nvcc", "-c", pinned.write("new.cu", "wrong"), status=None)
    assert pinned.release("-c", pinned.root / "new.cu", *flags, status=plain.returncode).stderr == plain.stderr
    pinned.manifest.write_text(pinned.manifest.read_text()[:-3] + ', "entries": []}')
    assert "twice" in pinned.release("-c", pinned.write("new.cu", SCALE), *flags, status=1).stderr

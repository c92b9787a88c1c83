"""Format 1's entries that gave wrong results are mended as they are applied, or are stale with the reason."""

import contextlib

import pytest

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.formats.bundle import Bundle
from passsearch.formats.manifest import Manifest
from passsearch.wrap.rebuild import rebuild
from tests.released.samples import STRICT, needs_the_samples_toolkit, read_json, release_project

pytestmark = needs_the_samples_toolkit
either_way = pytest.mark.parametrize("is_bundled", [True, False], ids=["bundled", "unbundled"])


def build(project, name, *options, **settings):
    flags = read_json(project.root / "units.json")[f"{name}.cu"]["flags"]
    return project.run("passsearch-cc", *options, "nvcc", "-arch=sm_90", *flags, "-c", f"{name}.cu", **settings)


@either_way
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("stale_literal", "literals"),
        ("ftz_unit_factor", "denormals"),
        ("ftz_sign_xor", "denormals"),
        ("kept_recursion", "recurse"),
    ],
)
def test_wrong_code_is_stale_with_the_reason(tmp_path, name, cause, is_bundled):
    project = release_project("corrected", tmp_path, is_bundled)
    warning = build(project, name, "--manifest=passsearch.json").stderr
    assert "is stale: passsearch has been corrected" in warning and cause in warning
    assert not project.has_variant(f"{name}.o")


@either_way
def test_a_copied_barrier_is_stale_only_if_threads_could_part_there(tmp_path, is_bundled):
    project, flags = release_project("barriers", tmp_path, is_bundled), ("--manifest=passsearch.json", "nvcc", "-O3")
    warning = project.run("passsearch-cc", *flags, "-arch=sm_90", "-c", "split_barrier.cu").stderr
    assert "is stale: passsearch has been corrected" in warning and "barrier" in warning
    project.run("passsearch-cc", *flags, "-arch=sm_90", "-c", "common_branch.cu", env=STRICT)
    assert project.has_variant("common_branch.o") and not project.has_variant("split_barrier.o")


@pytest.mark.parametrize(("is_bundled", "has_llvm"), [(False, True), (True, True), (True, False)])
def test_a_wrong_extent_is_mended(tmp_path, monkeypatch, is_bundled, has_llvm):
    project = release_project("corrected", tmp_path, is_bundled)
    build(project, "pooled_extents")
    if not has_llvm:
        monkeypatch.setenv("PASSSEARCH_LLVM", str(tmp_path))
    build(project, "pooled_extents", "--manifest=passsearch.json", env=STRICT)
    assert project.has_variant("pooled_extents.o")
    kernel = project.kernel("blend")
    (variant,) = Manifest.load(project.manifest).entry_for(kernel.identity).variants
    compiler = KernelCompiler(UnitCode.load(project.workspace, kernel.capture), kernel.code)
    with contextlib.closing(Sandbox()) as sandbox:
        applied = rebuild(compiler, variant, variant.toolchain, Bundle(project.manifest), sandbox).guard
    assert variant.guard.disjoint[0].extent == (0, 256)
    assert applied.disjoint[0].extent == ((0, 512) if has_llvm else None)


def test_pinning_again_gives_an_entry_that_applies(tmp_path):
    project = release_project("corrected", tmp_path)
    for name in ("stale_literal", "kept_recursion"):
        build(project, name)
    project.passsearch("pin", "spell")
    build(project, "stale_literal", "--manifest=passsearch.json", env=STRICT)
    project.write("stale_literal.cu", (project.root / "stale_literal.cu").read_text().replace("abcdef", "ABCDEF"))
    assert "stale" in build(project, "stale_literal", "--manifest=passsearch.json", env=STRICT, status=1).stderr

"""Format 1's manifests still apply, and still give the code that was tuned."""

import hashlib
import re

import pytest

from tests.released.samples import RELEASES, STRICT, needs_the_samples_toolkit, read_json, release_project

COMPILERS = ("nvcc", "clang")
UNITS = [(compiler, unit) for compiler in COMPILERS for unit in read_json(RELEASES / compiler / "units.json")]

# Every field of a variant in format 1, by the field that holds it.
FIELDS = {
    "recipe": "route no_alias aligned scalars ranges grid block reshape coarsen fusion passes options codegen_level "
    "min_blocks max_registers parameters launch layouts mlir",
    "guard": "block grid scalars ranges aligned disjoint premises keeps_occupancy reshape coarsen launch",
    "evidence": "kind gpu baseline_us variant_us speedup interval recordings perturbed_inputs rtol",
    "toolchain": "compiler ptxas ptxas_flags llvm",
    "scalars": "parameter offset size value",
    "ranges": "parameter offset size least greatest multiple",
    "aligned": "parameter offset",
    "disjoint": "parameter offset written forward extent",
    "premises": "max_grid_x small",
    "launch": "grid block shared_bytes",
    "layouts": "array name shape element unit permutation swizzle padding wavefronts",
    "permutation": "rows columns run",
    "swizzle": "bits base shift",
    "padding": "row gap",
}
CHOICES = {
    ("recipe", "route"): "llvm vendor source",
    # The default, `optimized`, is never written.
    ("recipe", "fusion"): "unrolled source source-right sunk single-use free reassociate",
    ("evidence", "kind"): "measured pinned predicted",
}


def fields_in(value, holder=""):
    if isinstance(value, dict):
        for name, member in value.items():
            yield holder, name, member
            yield from fields_in(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from fields_in(member, holder)


def test_the_manifests_use_every_field_and_every_choice():
    used = list(fields_in([read_json(RELEASES / compiler / "passsearch.json") for compiler in COMPILERS]))
    for holder, names in FIELDS.items():
        assert {name for found, name, _ in used if found == holder} == set(names.split()), holder
    for field, choices in CHOICES.items():
        assert {value for holder, name, value in used if (holder, name) == field} == set(choices.split())


def compile_arguments(project, unit):
    flags = read_json(project.root / "units.json")[unit]["flags"]
    if unit.endswith(".mlir"):
        project.run("passsearch-cc", "--mlir", unit, "generated", "90", "/")
        unit = f"generated/{unit}.cu"
    return *flags, "-c", unit, "-o", "unit.o"


@needs_the_samples_toolkit
@pytest.mark.parametrize("is_bundled", [False, True], ids=["unbundled", "bundled"])
@pytest.mark.parametrize(("compiler", "unit"), UNITS)
def test_a_strict_build_holds_every_variant(tmp_path, compiler, unit, is_bundled):
    project = release_project(compiler, tmp_path, is_bundled)
    (tmp_path / "empty").mkdir()
    no_llvm = {"PASSSEARCH_LLVM": str(tmp_path / "empty")} if is_bundled else {}
    project.release(*compile_arguments(project, unit), compiler=compiler, env=STRICT | no_llvm)
    built = set(re.findall(rb"(\w+__passsearch_[0-9a-f]{12})\0", (project.root / "unit.o").read_bytes()))
    symbols = set(map(str.encode, read_json(project.root / "units.json")[unit]["variants"]))
    assert symbols and symbols <= built


@needs_the_samples_toolkit
@pytest.mark.parametrize(("compiler", "unit"), UNITS)
def test_each_recipe_gives_its_ptx_byte_for_byte(tmp_path, compiler, unit):
    project = release_project(compiler, tmp_path, is_bundled=False)
    project.capture(*compile_arguments(project, unit), compiler=compiler)
    # The headings are prose, and may change.
    texts = re.split(r"(?m)^// .*, sm_90: .*\n", project.passsearch("show", ".", "--ptx").stdout)[1:]
    digests = {
        re.search(r"\.entry (\w+__passsearch_[0-9a-f]{12})\b", text)[1]: hashlib.sha256(text.encode()).hexdigest()
        for text in texts
    }
    assert digests == read_json(project.root / "units.json")[unit]["variants"]

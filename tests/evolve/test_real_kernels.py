"""Templates, integers, lambdas and clang. Each planted fault is right on the timed kernel's recording.

The rewrites are model-written. They really run, on the CPU executor; their times are simulated.
"""

import contextlib

import numpy as np
import pytest

from benchmarks.rewrites.planted import (
    FIRST_UNIT,
    FOLD,
    FOLD_HEADER,
    FOLD_LOOP,
    FOLD_SUM,
    SECOND_UNIT,
    TALLY,
    TALLY_LOOP,
    TALLY_SUM,
    WEIGHED,
    fold_faults,
    planted,
    tally_faults,
)
from passsearch.evolve.tree.store import Tree, mark_of, stem_of
from passsearch.formats.results.evolution import Node, Result
from tests.evolve.emulated import add_launch
from tests.evolve.rewrites import reply
from tests.project import compiler_command, link_flags

SHAPE = (2, 1, 1), (32, 1, 1)


def attempt(project, evolve, kernel, original, good, faults, *options):
    """`faults` has a fate and words of its detail by source. Returns the result, and all that was printed."""
    stem, mark = stem_of(kernel.identity), mark_of(Node(name="", role="original", fate="ok", source=original))
    names = {source: f"{stem}-{mark}-{number}" for number, source in enumerate([*faults, good], 1)}
    for source, name in names.items():
        project.write(f"files/{name}.reply.md", reply(source))
    exporting = ("--export-prompts", "next", "--width", 1)
    printed = evolve("--kernel", kernel.code.mangled, "--import-replies", "files", *exporting, "--apply", *options)
    (folder,) = project.workspace.evolutions.iterdir()
    with contextlib.closing(Tree(folder)) as tree:
        outcomes = [(tree.nodes[names[source]], expected) for source, expected in faults.items()]
    assert not [(n.name, n.fate, n.detail) for n, (fate, words) in outcomes if n.fate != fate or words not in n.detail]
    result = Result.load(folder / "result.json")
    assert result.node == names[good]
    return result, printed


def next_prompt(project):
    return min((project.root / "next").glob("*[0-9].prompt.md")).read_text()


def test_a_template_must_hold_for_every_recorded_instance_and_compile_for_the_rest(project, evolve):
    header = project.write("include/fold.cuh", FOLD_HEADER)
    project.write("host_only.h", "int taken_on_the_host;\n")
    project.write("first.cu", FIRST_UNIT), project.write("second.cu", SECOND_UNIT)
    build = ("-Iinclude", "-c", "first.cu", "second.cu")
    project.capture(*build)
    for name, kind in (("float, 8", "f"), ("int, 3", "i"), ("double, 5", "d")):
        arrays = np.zeros(64, kind), np.ones(64 * 8, kind)
        add_launch(project, f"fold<{name}>", *SHAPE, *arrays, np.int32(64), np.int32(8))
    good, faults = FOLD + FOLD_SUM, fold_faults()
    kernel, command = project.kernel("fold<float, 8>"), ("--", *compiler_command("nvcc"), *build)
    result, printed = attempt(project, evolve, kernel, FOLD + FOLD_LOOP, good, faults, *command)
    checked = {other.kernel.name.split("(")[0]: bool(other.measurement) for other in result.others}
    assert checked == {"void fold<int, 3>": True, "void fold<short, 2>": False, "void fold<double, 5>": True}
    assert "fold<double, 5> in second.cu passed too" in printed and "only compiled: 1, such as fold<short" in printed
    assert header.read_text() == FOLD_HEADER.replace(FOLD + FOLD_LOOP, good)
    assert "be right as `fold<int, 3>`, `fold<short, 2>`" in next_prompt(project) and WEIGHED in next_prompt(project)


def test_an_integer_kernel_is_checked_on_other_integers(project, evolve):
    source = project.write("tally.cu", TALLY + TALLY_LOOP + "\n")
    project.capture("-c", "tally.cu")
    starts, columns = np.arange(0, 65 * 8, 8, "i"), np.arange(64 * 8, dtype="i") % 64
    arrays = np.zeros(64, "I"), starts, columns, np.full(64 * 8, 8, "i"), np.zeros(64, "b")
    add_launch(project, "tally", *SHAPE, *arrays, np.int32(64), np.int32(0), np.uint32(0))
    good, faults = TALLY + TALLY_SUM, tally_faults()
    attempt(project, evolve, project.kernel("tally"), TALLY + TALLY_LOOP, good, faults)
    assert source.read_text() == good + "\n"


ADD = "PORTABLE void add(float* y, const float* x, int i)"
ADD_HEADER = f"""#define PORTABLE __host__ __device__ inline
#define PORTABLE_LAMBDA [=] __host__ __device__
template <class F> __global__ void each(F f) {{ f(blockIdx.x * blockDim.x + threadIdx.x); }}
// caf\udce9
{ADD} {{
  for (int j = 0; j < 8; j++) y[i] += x[j];
}}
"""
LAMBDA = "PORTABLE_LAMBDA(int i) {\n    if (i < n) add(y, x, i), y[i] -= z[i];\n  }"
LAMBDA_UNIT = f"""#include "add.h"
void run(float* y, const float* x, const float* z, int n, int spare) {{
  each<<<2, 32>>>(PORTABLE_LAMBDA(int i) {{ y[i] = spare; }});
  each<<<2, 32>>>({LAMBDA});
}}
int main() {{
  float y[] = {{1}}, x[] = {{1, 2, 3, 4, 5, 6, 7, 8}};
  add(y, x, 0);
  return y[0];
}}
"""


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_a_lambda_and_its_callee_are_patched_for_the_device_alone_and_keep_their_captures(project, evolve, compiler):
    (header := project.root / "add.h").write_bytes(ADD_HEADER.replace("\n", "\r\n").encode(errors="surrogateescape"))
    project.write("run.cu", LAMBDA_UNIT)
    build = ("run.cu", "-o", "app", *(["--extended-lambda"] if compiler == "nvcc" else link_flags(compiler)))
    project.capture(*build, compiler=compiler)
    kernel = max(project.inventory.kernels, key=lambda kernel: kernel.code.mangled.count("E0_"))
    y, x, z = np.zeros(64, "f"), np.ones(64, "f"), np.ones(64, "f")
    # nvcc ends such a closure with a pointer for the host.
    add_launch(project, kernel, *SHAPE, (np.int32(64), np.int32(0), y, x, z, *[np.uint64(0)] * (compiler == "nvcc")))
    helper = "static __device__ float sum_of(float s, const float* x) {\n  for (int j = 0; j < 8; j++) s += x[j];\n"
    # It uses its captures in another order, and its callee cannot be compiled for the host.
    body = "const float last = z[min(i, n - 1)];\n    if (i < n) add(y, x, i), y[i] -= last;"
    good = f"{helper}  return s;\n}}\n{ADD} {{ y[i] = sum_of(y[i], x); }}\nPORTABLE_LAMBDA(int i) {{\n    {body}\n}}"
    faults = planted(
        good,
        (body, "if (i < n) add(y, z, i), y[i] -= x[i];", "wrong", "scrambled"),
        ("-= last", "-= last + spare", "refused", "captures a variable"),
        ("s += x[j]", "s += x[0]", "wrong", "scrambled"),
        (
            "PORTABLE_LAMBDA",
            "static __device__ int unity() { return 1; }\nPORTABLE_LAMBDA",
            "refused",
            "before a lambda",
        ),
    )
    command = ("--", *compiler_command(compiler), *build) if compiler == "clang" else ()
    result, _ = attempt(project, evolve, kernel, LAMBDA, good, faults, *command)
    assert "It is a lambda" in next_prompt(project) and {edit.file for edit in result.edits} == {"add.h", "run.cu"}
    patched = header.read_bytes()
    assert b"sum_of" in patched and b"caf\xe9" in patched and b"\n" not in patched.replace(b"\r\n", b"")
    project.capture(*build, compiler=compiler)
    project.run("./app", status=37)
    assert result.rewritten in [kernel.identity for kernel in project.inventory.kernels]

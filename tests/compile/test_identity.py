import pytest
from hypothesis import given
from hypothesis import strategies as st

from passsearch.formats.capture import Arithmetic
from passsearch.formats.kernel_names import lambda_owner
from passsearch.nvidia.cubin import has_same_code
from passsearch.nvidia.identity import identify
from passsearch.nvidia.names import stable_name
from passsearch.nvidia.ptx import Parameter, PtxModule
from tests.project import SCALE

TEMPLATE = """// {path}
.version 9.0
.target sm_90
.address_size 64
.extern .func __assertfail(.param .b64 __assertfail_param_0);
.global .align 1 .b8 $str${number}[{length}] = {{{letters}}};
.const .align 4 .b8 table[16] = {{{table}}};
.func helper() {{ mov.u32 %r1, {helper}; ret; }}
{other}
.entry {name}(.param .u64 .ptr .align 1 {name}_param_0, .param .align 8 .b8 {name}_param_1[24])
.maxntid 256, 1, 1
{{
.loc 1 {line} 3
$L__BB{number}_1:
    ld.const.u32 %r1, [table]; add.s32 %r1, %r1, {constant};
    call helper, ();
    mov.u64 %rd1, $str${number};
    {{ // callseq {number}
    st.param.b32 [param2+0], {line};
    call.uni __assertfail, (param2);
    }}
    bra $L__BB{number}_1;
}}
.file 1 "{path}"
"""
BASE = {
    "path": "a.cu",
    "number": 0,
    "line": 7,
    "module": "aaaaaaaa",
    "other": "",
    "table": 1,
    "helper": 1,
    "constant": 1,
}


def kernel(arithmetic=None, **changes):
    values = {**BASE, **changes}
    scope = f"_GLOBAL__N__{values['module']}_4_a_cu"
    name = f"_ZN{len(scope)}{scope}1kEPf"
    letters = ", ".join(map(str, values["path"].encode()))
    module = PtxModule(TEMPLATE.format(**values, name=name, letters=letters, length=len(values["path"])))
    return identify(module, module.symbols[name], arithmetic or Arithmetic()), module.symbols[name]


@given(
    path=st.text("abc/ ._", min_size=1),
    number=st.integers(0, 999),
    line=st.integers(1, 10**6),
    module=st.text("0123456789abcdef", min_size=1, max_size=12),
    other=st.sampled_from(["", ".visible .entry other() { { ret; } }", ".global .u32 unrelated;"]),
)
def test_paths_lines_module_ids_and_other_kernels_do_not_matter(**changes):
    changed, original = kernel(**changes)[0], kernel()[0]
    assert (changed.name, changed.hash) == ("(anonymous namespace)::k(float*)", original.hash)


@given(part=st.sampled_from(["table", "helper", "constant"]), value=st.integers(2, 255))
def test_all_that_the_kernel_reaches_matters(part, value):
    assert kernel(**{part: value})[0].hash != kernel()[0].hash


def test_arithmetic_flags_matter():
    assert kernel(Arithmetic(flush_denormals=True))[0].hash != kernel()[0].hash


def test_parameters_and_variables_are_read():
    code, entry = kernel()
    assert entry.parameters == (Parameter(8, 8, False), Parameter(24, 8, True)) and code.variables == ("table",)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__nv_static_23__c06ee813_4_w_cu__Z1tPf__Z1sPf", "s(float*)"),
        ("_Z4eachIZ1fvEUliE0_EvT_", "void each<f()::{lambda(int)}>(f()::{lambda(int)})"),
        ("plain_c", "plain_c"),
    ],
)
def test_stable_names(symbol, name):
    assert stable_name(symbol) == name


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("void each<advect(grid<int, 2>&)::{lambda(int)}>(advect(grid<int, 2>&)::{lambda(int)})", "lambda in advect"),
        ("void run<For<Policy, main::{lambda(int)}> >()", "lambda in main"),
        ("void each<Mesh<float>::step() const::$_>()", "lambda in Mesh::step"),
        ("scale(float*)", ""),
    ],
)
def test_a_generic_kernel_is_named_after_its_lambdas_function(name, owner):
    assert lambda_owner(name) == owner


def test_machine_code_is_recognised_after_device_linking_and_never_by_name_alone(project):
    project.write("a.cu", "__device__ float f(float);\n" + SCALE.replace("x[j] * 2.5f", "f(x[j])"))
    project.write("b.cu", "__device__ float f(float x) { return x + 1; }")
    project.write("c.cu", "__device__ float f(float);\n" + SCALE.replace("x[j] * 2.5f", "f(x[j + 1])"))
    for name in "abc":
        project.run("nvcc", "-arch=sm_90", "-rdc=true", "-cubin", f"{name}.cu")
    project.run("nvcc", "-arch=sm_90", "-dlink", "-cubin", "a.cubin", "b.cubin", "-o", "linked.cubin")
    same, other, linked = ((project.root / f"{name}.cubin").read_bytes() for name in ("a", "c", "linked"))
    assert [has_same_code(cubin, linked, "_Z5scalePfPKfi") for cubin in (same, other)] == [True, False]


ASSERTING = """
#include <cassert>
#include <cstdio>
__global__ void spells(char* text) { assert(text); text[0] = "abcdef"[text[1]]; }
__global__ void prints(int n) { assert(n); printf("abcdef %d", n); }
__global__ void looks_up(int* n) { const int table[] = {1, 20, 3, 4, 5, 6, 7, 8, 9}; assert(n); *n = table[*n]; }
__global__ void only_asserts(int* n) { assert(n); assert(*n > 0); *n = 0; }
"""


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_beside_an_assertion_every_literal_counts_but_its_own(project, compiler):
    versions = {"a.cu": ASSERTING, "moved/b.cu": "\n" * 700 + ASSERTING}
    versions["c.cu"] = ASSERTING.replace("abcdef", "ABCDEF").replace("20", "21")
    for name, text in versions.items():
        project.capture("-c", project.write(name, text), compiler=compiler)
    first, moved, edited = (
        {k.code.name: k.code.hash for k in project.inventory.kernels if k.capture.unit == name} for name in versions
    )
    assert first == moved and [name for name in first if first[name] == edited[name]] == ["only_asserts(int*)"]

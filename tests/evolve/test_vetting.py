import subprocess

import pytest

from passsearch.errors import DeclinedError
from passsearch.evolve.endpoint.replies import CutOffError, advice_in, normalised, source_in
from passsearch.evolve.source.definition import SourceFile, as_bytes
from passsearch.evolve.source.parts import Part
from passsearch.evolve.source.patching import patch_for
from passsearch.evolve.source.splices import new_contents, splices_of
from passsearch.evolve.source.vetting import vet_text
from tests.evolve.rewrites import GOOD, HOST_CODE, ORIGINAL, kernel, reply

HELPER = "static __device__ float twice(float x) { return 2 * x; }\n"
CONDITIONAL = kernel("#ifdef FAST\n  y[i] = 1;\n#else\n  y[i] = 2;\n#endif\n")


def define(tmp_path, text):
    (tmp_path / "my k.cu").write_bytes(as_bytes(text))
    (found,) = SourceFile(tmp_path / "my k.cu").functions_named("weigh")
    return [Part(found, "weigh", is_kernel=True)]


@pytest.mark.parametrize(
    "source",
    [
        GOOD,
        GOOD.replace("float* y, ", "float *y, /* read only: */\n    "),
        f"// It's × 2 }}\ntemplate <int N> {HELPER}{GOOD}",  # noqa: RUF001
        kernel("#pragma unroll 4 // why\n  for (int j = 0; j < 1'000; j++) y[i] += '}';\n"),
        CONDITIONAL,
    ],
)
def test_device_code_passes(tmp_path, source):
    (replacement,) = vet_text(source, define(tmp_path, CONDITIONAL), {"launch"})
    assert "".join(replacement[1:]) == source


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (HOST_CODE, "more than whole functions"),
        (f"{GOOD}\nint main() {{ return 0; }}", "does not end in the kernel"),
        (f"void run() {{ }}\n{GOOD}", "host code"),
        (f"__host__ {HELPER}{GOOD}", "__host__"),
        (f"__annotate__(constructor) {HELPER}{GOOD}", "host code"),
        (f"__global__ void other() {{ }}\n{GOOD}", "host code"),
        (f"struct Starter {{ Starter() {{ }} }} starter;\n{GOOD}", "more than whole functions"),
        (HELPER.replace("twice", "launch") + GOOD, "already uses"),
        (HELPER.replace("static", "") + GOOD, "neither static nor inline"),
        (f"#include <cmath>\n{GOOD}", "directive"),
        (kernel('/**/ # include "data"\n'), "directive"),
        (kernel("#define launch other\n"), "directive"),
        (kernel('%:include "data"\n'), "not plain"),
        (kernel('??=include "data"\n'), "trigraph"),
        (kernel("// joined \\\n}\n"), "joined line"),
        (kernel("// hidden \u202e\n"), "unprintable"),
        (kernel("%> void run() <%\n"), "not plain"),
        (kernel("/* open\n"), "not plain"),
        (kernel("#ifdef FAST\n{\n#endif\n} void run() {\n#ifdef FAST\n}\n#endif\n"), "unbalanced"),
        (kernel('asm("exit;");\n'), "adds asm"),
        (kernel("const float* __restrict__ z = x;\n"), "adds __restrict__"),
        (GOOD.replace("int n", "long n"), "signature"),
        (GOOD.replace("void", "void __launch_bounds__(64)"), "signature"),
        (GOOD[:-1], "more than whole functions"),
    ],
)
def test_anything_else_is_refused(tmp_path, source, reason):
    with pytest.raises(DeclinedError, match=reason):
        vet_text(source, define(tmp_path, CONDITIONAL), {"launch"})


@pytest.mark.parametrize(("head", "ending"), [("", "\n"), ("\ufeff", "\r\n"), ("// caf\udce9 weigh() {}\n", "\n")])
def test_a_patch_applies_and_keeps_the_files_own_bytes(tmp_path, head, ending):
    def file(source):
        return f'{head}{source}\nconst char* s = "weigh() {{}}";\nvoid run() {{ weigh(0, 0, 0); }}'.replace(
            "\n", ending
        )

    parts = define(tmp_path, file(ORIGINAL))
    found = parts[0].definition
    (new,) = new_contents(splices_of(*vet_text(GOOD, parts, ()))).values()
    assert found.source == ORIGINAL
    subprocess.run(["git", "apply"], input=patch_for("my k.cu", found.contents, new), cwd=tmp_path, check=True)
    assert found.path.read_bytes() == as_bytes(file(GOOD))


@pytest.mark.parametrize(
    "text",
    [
        reply(GOOD),
        reply(GOOD).replace("\n", "  \r\n"),
        GOOD,
        f"<think>```\nweigh() {{\n</think>\n```c++\n{ORIGINAL}\n```\nNow\n````\n{GOOD}\n````\n```sh\nmake\n```",
    ],
)
def test_the_code_is_found_in_a_reply(text):
    assert source_in(normalised(text), "weigh") == GOOD


def test_replies_without_what_was_asked_for_say_so():
    with pytest.raises(CutOffError, match="ends inside"):
        source_in(reply(GOOD)[:-30], "weigh")
    with pytest.raises(DeclinedError, match="no code"):
        source_in("I cannot.", "weigh")
    with pytest.raises(DeclinedError, match="lacks"):
        advice_in("Name: a\nAdvice: b")
    assert advice_in("**Name:** a\n**Description**: b\nc\n## Advice:\nd\ne") == ("a", "b c", "d\ne")

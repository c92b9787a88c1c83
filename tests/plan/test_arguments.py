import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from passsearch.nvidia.plan.arguments import compiles_cuda, cuda_sources, expand
from passsearch.nvidia.plan.model import Step, without

WORDS = st.lists(st.text("ab -=.\"'\\$cu", min_size=1, max_size=8), max_size=8)


@given(words=WORDS, split=st.integers(0, 8), spelling=st.sampled_from(["--options-file {}", "-optf={}", "@{}"]))
def test_moving_words_into_an_options_file_changes_nothing(tmp_path_factory, words, split, spelling):
    file = tmp_path_factory.getbasetemp() / "words.rsp"
    file.write_text(shlex.join(words[split:]))
    assert expand("nvcc", [*words[:split], *spelling.format(file).split()]) == words


@given(st.lists(st.sampled_from(["-x", "cu", "-optf", "@", "-Xcompiler", "a.cu", "-E", ""]) | st.text(max_size=5)))
def test_no_command_line_raises_and_sources_are_among_its_words(words):
    expanded = expand("nvcc", words)
    assert set(cuda_sources(expanded)) <= set(words)
    assert compiles_cuda(expanded) <= bool(cuda_sources(expanded))


def test_an_options_file_that_names_itself_ends(tmp_path):
    file = tmp_path / "loop.rsp"
    file.write_text(f"a.cu -optf {file}")
    assert set(expand("nvcc", [f"@{file}"])) == {"a.cu"}


@pytest.mark.parametrize(
    ("line", "compiles"),
    [
        ("-c a.cu", True), ("-x cu -c a.cpp", True), ("--x=cu a.cc", True), ("-Xcompiler -E -c a.cu", True),
        ("-c a.cpp", False), ("a.o -o app", False), ("-M a.cu", False), ("-v CMakeCUDACompilerId.cu", False),
        ("--language=cuda kernel", True), ("-xcuda kernel", True), ("-x cu a.o -include a.cc -o app", False),
    ],
)  # fmt: skip
def test_which_calls_compile_cuda(line, compiles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.cpp", "a.cc", "a.o", "kernel", "app"):
        (tmp_path / name).touch()
    assert compiles_cuda(expand("nvcc", line.split())) == compiles


@pytest.mark.parametrize("spelled", [["-arch", "sm_90"], ["-arch=sm_90"]])
def test_options_are_read_by_name_whether_joined_or_split(spelled):
    assert Step(("ptxas", "-v", *spelled, "in.ptx")).value("-arch") == "sm_90"
    assert without(["-v", *spelled, "in.ptx"], ["-v"], ["-arch"]) == ["in.ptx"]

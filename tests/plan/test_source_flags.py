import shlex

import pytest

from passsearch.nvidia.plan.source_flags import source_flags


@pytest.mark.parametrize(
    "line",
    [
        "-I a -Ib --include-path=c -isystem d -isystem=e -include f.h",
        r"""-D A -DB=1 -UB '-DC="x y"' '-DF(x)=x' '-DG=1\,2' --define-macro 'H="h"'""",
        "-O2 -std=c++17 --std c++20 -extended-lambda --expt-relaxed-constexpr -restrict --default-stream per-thread",
    ],
)
def test_what_decides_how_a_source_is_read_is_kept_in_order(line):
    words = shlex.split(line)
    assert source_flags(["-c", "k.cu", *words, "-o", "k.o"]) == words


@pytest.mark.parametrize(
    "line",
    [
        "-ccbin tool -MF deps --keep -fplugin=tool",
        "'-DA=$(tool)' -D 'B=`tool`' -I '$HOME'",
        r"""'-Ia" -wrapper tool "' '-DA=\"' -include 'a
b'""",
    ],
)
def test_nothing_is_kept_that_could_run_a_program_or_write_a_file(line):
    assert source_flags([*shlex.split(line), "-DKEPT"]) == ["-DKEPT"]

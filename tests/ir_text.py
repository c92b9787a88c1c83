"""Kernels written as a few lines of IR. These tests need LLVM, and no other compiler."""

import re

from passsearch.llvm.module import KernelIr, Target

_REGISTER = re.compile(r"^(\s*%\w+ = )(n?(?:tid|ctaid)\.[xyz])$", re.MULTILINE)


def kernel_ir(parameters, body, before=""):
    """`%t = tid.x` reads a special register."""
    body = _REGISTER.sub(r"\1call i32 @llvm.nvvm.read.ptx.sreg.\2()", body)
    text = f"{before}\ndefine ptx_kernel void @k({parameters}) {{\n{body}\n}}"
    return KernelIr(text.encode(), "k", Target("sm_90", "8.0"))


def named(kernel):
    return {value.name: value for value in (*kernel.parameters, *kernel.instructions) if value.name}


def check(text, expected):
    """Each expected line must follow the one before. `...` is any text, and no line may match one after `not `."""
    rest = text
    for line in filter(None, map(str.strip, expected.splitlines())):
        pattern = ".*?".join(map(re.escape, line.removeprefix("not ").split("...")))
        if line.startswith("not "):
            assert not re.search(pattern, text), f"{line}\n{text}"
        else:
            found = re.search(pattern, rest)
            assert found, f"{line}\n{text}"
            rest = rest[found.end() :]

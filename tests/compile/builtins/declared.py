"""The device functions that CUDA's headers declare, and code that calls each of them."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass

from passsearch import toolchain

_ATTRIBUTE = re.compile(r"__attribute__ ?\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_DECLARATION = re.compile(r"DEVICE([^;{}()]*?)(\w+)\s*\(([^()]*)\)[^;{]*;")
_SPECIFIER = re.compile(r"\b(?:extern|static|inline|__inline__|constexpr)\b")
# Classes, templates, and the runtime's calls, which are no builtins.
_LEFT_OUT = re.compile(r"\.hpp$|runtime|vector_types|_helpers\.h$|_indirect_")

# What stands behind a public function, and the votes that Volta did away with.
_UNCALLABLE = re.compile(r"\w+_impl|__cuda\w+|(?:__)?(?:any|all|ballot)")


@dataclass(frozen=True)
class Declared:
    result: str
    name: str
    parameters: tuple[str, ...]

    def caller(self, name):
        """It takes a place for the result, and the arguments."""
        call = f"{self.name}({', '.join(f'a{index}' for index in range(len(self.parameters)))})"
        parameters = [f"{self.result}* out", *(f"{of} a{index}" for index, of in enumerate(self.parameters))]
        statement = call if self.result == "void" else f"*out = {call}"
        return f"static __device__ void {name}({', '.join(parameters)}) {{ {statement}; }}\n"


def declared_functions(includes, arch):
    command = ["nvcc", "-E", "-x", "cu", f"-arch={arch}", "/dev/stdin"]
    text = subprocess.run(command, input=includes, capture_output=True, text=True, check=True).stdout
    pieces, headers = re.split(r'^# \d+ "(.*?)".*$', text, flags=re.MULTILINE), defaultdict(str)
    for header, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        if header.startswith(str(toolchain.find_toolkit())) and not _LEFT_OUT.search(header):
            headers[header] += piece
    plain = _ATTRIBUTE.sub("", "".join(headers.values()).replace("__attribute__((device))", "DEVICE"))
    found = (
        Declared(" ".join(_SPECIFIER.sub("", result).split()), name, _types(parameters))
        for result, name, parameters in _DECLARATION.findall(plain)
        if not re.search(r"operator|typename|\bT\b", result)
        and "..." not in parameters
        and not _UNCALLABLE.fullmatch(name)
    )
    return list(dict.fromkeys(found))


def _types(parameters):
    def without_name(parameter):
        parameter = " ".join(parameter.partition("=")[0].split())
        return re.sub(r"(?<=[ *&])(?!(?:int|long|short|char|float|double|size_t)$)\w+$", "", parameter).strip()

    return tuple(of for of in map(without_name, parameters.split(",")) if of not in ("", "void"))

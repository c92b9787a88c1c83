"""Hashes of device code that ignore paths, line numbers and the other kernels of a unit."""

import re
from collections.abc import Sequence

from passsearch.formats.blobs import digest
from passsearch.formats.capture import Arithmetic, CapturedKernel
from passsearch.ir.names import is_template, stable_name
from passsearch.ir.ptx import IDENTIFIER, PtxModule, Symbol

# Names that hold a module id, or a count of what came earlier in the unit.
_NUMBERED = ("$", "_Z", "__local_depot", "__nv_static", "prototype_")
_ASSERT = "__assertfail"
_ASSERT_CALL = re.compile(r"\{[^{}]*\b__assertfail\b[^{}]*\}")
_LINE_ARGUMENT = re.compile(r"(st\.param\.b32\s*\[param2(?:\+0)?\],\s*)([^;]+)")


def code_hash(symbols: Sequence[Symbol], salt: str = "") -> str:
    """Hashes an entry, given first, with the symbols that it reaches."""
    asserts = any(symbol.name == _ASSERT for symbol in symbols)
    names = {}
    for position, symbol in enumerate(symbols):
        is_named = symbol.is_state or not symbol.is_definition
        names[symbol.name] = stable_name(symbol.name) if is_named else f"@{position}"

    def canonical(word: re.Match[str]) -> str:
        if word[0].startswith(_NUMBERED) or "_param_" in word[0]:
            return names.setdefault(word[0], f"@{len(names)}")
        return names.get(word[0], word[0])

    texts = []
    for symbol in symbols:
        if asserts and symbol.is_literal and ".b8" in symbol.text and not symbol.name.startswith("__cudart"):
            # An assertion's strings hold the source's path.
            continue
        text = _without_assert_lines(symbol.text) if asserts else symbol.text
        texts.append(" ".join(IDENTIFIER.sub(canonical, text).split()))
    return digest("\n".join((salt, *texts)), 16)


def _without_assert_lines(text: str) -> str:
    lines = [line[2] for call in _ASSERT_CALL.findall(text) if (line := _LINE_ARGUMENT.search(call))]
    for register in (line for line in lines if line.startswith("%")):
        text = re.sub(rf"(mov\.[bu]32\s+{re.escape(register)},\s*)\d+", r"\1", text)
    return _ASSERT_CALL.sub(lambda call: _LINE_ARGUMENT.sub(r"\1", call[0]), text)


def identify(module: PtxModule, entry: Symbol, arithmetic: Arithmetic) -> CapturedKernel:
    """The vendor's PTX stands for the kernel, so that identity needs no LLVM."""
    reached = module.reached([entry.name])
    name = stable_name(entry.name)
    return CapturedKernel(
        name=name,
        mangled=entry.name,
        hash=code_hash(reached, arithmetic.model_dump_json(exclude_defaults=True)),
        variables=tuple(symbol.name for symbol in reached if symbol.is_state),
        is_template=is_template(name),
    )

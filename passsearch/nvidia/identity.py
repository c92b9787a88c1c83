"""Hashes of device code that ignore paths, line numbers and the other kernels of a unit."""

import re
from collections import defaultdict
from collections.abc import Sequence

from passsearch.formats.blobs import digest
from passsearch.formats.capture import Arithmetic, CapturedKernel
from passsearch.nvidia.names import is_template, stable_name
from passsearch.nvidia.ptx import IDENTIFIER, PtxModule, Symbol

# Names that hold a module id, or a count of what came earlier in the unit.
_NUMBERED = ("$", "_Z", "__local_depot", "__nv_static", "prototype_")
_ASSERT = "__assertfail"
_ASSERT_CALL = re.compile(r"\{[^{}]*\b__assertfail\b[^{}]*\}")
_LINE_ARGUMENT = re.compile(r"(st\.param\.b32\s*\[param2(?:\+0)?\],\s*)([^;]+)")
_ARGUMENT = re.compile(r"st\.param[^;]*;")
_COPY = re.compile(r"\b(?:mov|cvta|selp)\.[\w.]+\s+(%\w+),([^;]*);")
_WORD = re.compile(r"[%\w$]+")


def code_hash(symbols: Sequence[Symbol], salt: str = "", is_blind: bool = False) -> str:
    """Hashes an entry, given first, with the symbols that it reaches.

    An assertion's strings and line are left out, since they hold the source's path. A blind hash, as early
    manifests have, leaves out every literal of a kernel that asserts.
    """
    asserts = any(symbol.name == _ASSERT for symbol in symbols)
    data = {symbol.name: _data_words(symbol) if asserts and not is_blind else set() for symbol in symbols}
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
        is_string = symbol.is_literal and ".b8" in symbol.text and not symbol.name.startswith("__cudart")
        if asserts and is_string and not any(symbol.name in words for words in data.values()):
            continue
        text = _without_assert_lines(symbol.text, data[symbol.name]) if asserts else symbol.text
        texts.append(" ".join(IDENTIFIER.sub(canonical, text).split()))
    return digest("\n".join((salt, *texts)), 16)


def _data_words(symbol: Symbol) -> set[str]:
    """The symbols and registers whose values reach anything but an assertion's arguments."""
    if symbol.is_variable:
        return set(_WORD.findall(symbol.text.partition("=")[2]))
    text = _ASSERT_CALL.sub(lambda call: _ARGUMENT.sub("", call[0]), symbol.text)
    sources: dict[str, list[str]] = defaultdict(list)
    for register, operands in _COPY.findall(text):
        sources[register] += _WORD.findall(operands)
    words = _WORD.findall(_COPY.sub("", text))
    for word in words:
        words += sources.pop(word, ())
    return set(words)


def _without_assert_lines(text: str, data: set[str]) -> str:
    lines = [line[2] for call in _ASSERT_CALL.findall(text) if (line := _LINE_ARGUMENT.search(call))]
    for register in (line for line in lines if line.startswith("%") and line not in data):
        text = re.sub(rf"(mov\.[bu]32\s+{re.escape(register)},\s*)\d+", r"\1", text)
    return _ASSERT_CALL.sub(lambda call: _LINE_ARGUMENT.sub(r"\1", call[0]), text)


def identify(module: PtxModule, entry: Symbol, arithmetic: Arithmetic) -> CapturedKernel:
    """The vendor's PTX stands for the kernel, so that identity needs no LLVM."""
    reached = module.reached([entry.name])
    name = stable_name(entry.name)
    salt = arithmetic.model_dump_json(exclude_defaults=True)
    whole = code_hash(reached, salt)
    blind = code_hash(reached, salt, is_blind=True) if _ASSERT in module.symbols else whole
    return CapturedKernel(
        name=name,
        mangled=entry.name,
        hash=whole,
        blind_hash=None if blind == whole else blind,
        variables=tuple(symbol.name for symbol in reached if symbol.is_state),
        is_template=is_template(name),
    )

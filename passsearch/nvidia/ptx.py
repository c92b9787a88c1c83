"""PTX as a list of top-level symbols."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from passsearch.errors import DeclinedError

# What the driver or LLVM's back end provides.
RUNTIME_FUNCTIONS = frozenset({"vprintf", "malloc", "free", "__assertfail"})
IDENTIFIER = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")

# Words that are spelled as a symbol could be: a string, an opcode, a qualifier such as `::cta`, and an operator.
_KEYWORD = (
    r'"[^"\n]*"|(?:^|[;{}]|(?<!:):(?!:))\s*(?:@!?%?\w+\s+)?[a-z]\w*(?=[.;(]|\s+[^\s:,}])|::\w+|(?<=[,=])\s*generic\('
)
_NAME = re.compile(f"{_KEYWORD}|({IDENTIFIER.pattern})")
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_DEBUG_LINE = re.compile(r"^[ \t]*(?:\.(?:loc|file)[ \t].*|\$L__(?:tmp|func_begin|func_end)\d+:[ \t]*)$", re.MULTILINE)
_HEADER = re.compile(r"^[ \t]*\.(version|target|address_size)\s+(.*)$", re.MULTILINE)
_PUNCTUATION = re.compile(r"[{};=]")
_BRACE = re.compile(r"[{}]")
_FUNCTION = re.compile(r"\.(entry|func)\s*(?:\.attribute\s*\(.*?\)\s*\)?\s*)?(?:\([^)]*\)\s*)?([\w$]+)")
_ENTRY = re.compile(r"^(?:\.visible |\.weak )?\.entry ([\w$]+)", re.MULTILINE)
_VARIABLE = re.compile(r"\.(global|const|shared|local)\b.*?\s([A-Za-z_$][\w$]*)\s*((?:\[\d*\]\s*)*)(?:=|;)", re.DOTALL)
_BITS = re.compile(r"\.[bsuf](\d+)\b")
_LITERAL = re.compile(r"\$str|__unnamed_|_\$_str|__const_\$_|__PRETTY_FUNCTION__|__func__|__cudart_")


@dataclass(frozen=True)
class Parameter:
    size: int
    alignment: int
    is_aggregate: bool


@dataclass(frozen=True)
class Symbol:
    name: str
    kind: Literal["entry", "func", "global", "const", "shared", "local"]
    text: str
    is_definition: bool

    @property
    def is_variable(self) -> bool:
        return self.kind not in ("entry", "func")

    @property
    def is_literal(self) -> bool:
        """Constant data that the compiler made up a name for."""
        return self.is_variable and bool(_LITERAL.match(self.name))

    @property
    def is_state(self) -> bool:
        """A variable that outlives a launch."""
        return self.kind in ("global", "const") and not self.is_literal

    @property
    def size(self) -> int:
        return _declared_size(self.text.partition("=")[0])

    @cached_property
    def references(self) -> tuple[str, ...]:
        """Opcodes too, since stored hashes count a symbol named `add` as reached by every addition."""
        return tuple(dict.fromkeys(IDENTIFIER.findall(self.text)))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """The references that can really be symbols."""
        return tuple(filter(None, dict.fromkeys(_NAME.findall(self.text))))

    def split_entry(self) -> tuple[str, str, str]:
        """An entry's signature, its directives and its body."""
        body = self.text.index("{")
        end = self.text.index(")", 0, body) + 1
        return self.text[:end], self.text[end:body], self.text[body:]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        declarations = self.split_entry()[0].partition("(")[2].rstrip(")").split(",")
        return tuple(_parameter(declaration) for declaration in declarations if declaration.strip())


class PtxModule:
    """A parsed module, without its comments and debug directives."""

    def __init__(self, text: str) -> None:
        text = _DEBUG_LINE.sub("", _COMMENT.sub(r"\1", text))
        directives = {name: value.strip() for name, value in _HEADER.findall(text)}
        if "version" not in directives or "target" not in directives:
            raise DeclinedError("the PTX has no .version or .target")
        self.version = directives["version"]
        self.target = directives["target"].split(",")[0]
        self.header = f".version {self.version}\n.target {self.target}\n.address_size 64\n"
        self.items = list(_symbols(_HEADER.sub("", text)))
        self.symbols = {item.name: item for item in sorted(self.items, key=lambda item: item.is_definition)}

    @property
    def entries(self) -> list[Symbol]:
        return [item for item in self.items if item.kind == "entry" and item.is_definition]

    def reached(self, names: Iterable[str], exactly: bool = False) -> list[Symbol]:
        """These symbols and all that they refer to, in order of first use."""
        order = [name for name in dict.fromkeys(names) if name in self.symbols]
        seen = set(order)
        for name in order:
            for reference in self.symbols[name].operands if exactly else self.symbols[name].references:
                if reference in self.symbols and reference not in seen:
                    seen.add(reference)
                    order.append(reference)
        return [self.symbols[name] for name in order]

    def subset(self, names: Iterable[str]) -> str:
        """A module with only what these symbols need."""
        needed = {symbol.name for symbol in self.reached(names)}
        return "\n".join((self.header, *(item.text for item in self.items if item.name in needed), ""))


def rename(text: str, names: Mapping[str, str]) -> str:
    """Renames symbols, and the parameters that are named after them."""

    def renamed(word: re.Match[str]) -> str:
        if not word[1]:
            return word[0]
        name, mark, index = word[0].rpartition("_param_")
        return names[name] + mark + index if name in names else names.get(word[0], word[0])

    return _NAME.sub(renamed, text)


def _symbols(text: str) -> Iterator[Symbol]:
    start = 0
    while mark := _PUNCTUATION.search(text, start):
        end = _body_end(text, mark.start()) if mark[0] == "{" else text.index(";", mark.start()) + 1
        item, head = text[start:end].strip(), text[start : mark.end()].strip()
        start = end
        if function := _FUNCTION.search(head):
            yield Symbol(function[2], "entry" if function[1] == "entry" else "func", item, mark[0] == "{")
        elif variable := _VARIABLE.search(head):
            yield Symbol(variable[2], variable[1], item, not head.startswith(".extern"))  # type: ignore[arg-type]
        elif not head.startswith((".section", ".pragma", ";")):
            raise DeclinedError(f"the PTX has a directive that is not known: {head[:60]}")


def _body_end(text: str, opening: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(text, opening):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise DeclinedError("the PTX is cut off")


def _declared_size(declaration: str) -> int:
    bits = _BITS.search(declaration)
    lanes = re.search(r"\.v(\d)\b", declaration)
    extents = (int(extent or 0) for extent in re.findall(r"\[(\d*)\]", declaration))
    return (int(bits[1]) // 8 if bits else 8) * (int(lanes[1]) if lanes else 1) * math.prod(extents)


def _parameter(declaration: str) -> Parameter:
    size = _declared_size(declaration)
    is_aggregate = "[" in declaration
    # On a pointer, .align describes what it points to.
    alignment = re.search(r"\.align\s+(\d+)", declaration) if is_aggregate else None
    return Parameter(size, int(alignment[1]) if alignment else size, is_aggregate)


def entry_names(text: str) -> list[str]:
    """The kernels that a module defines, found without parsing it."""
    return list(dict.fromkeys(_ENTRY.findall(text)))

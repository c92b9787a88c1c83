"""What a rewrite may be, as text and as PTX. Nothing of a rewrite ever runs on the host."""

import re
from collections.abc import Collection, Iterator, Sequence

from passsearch.errors import DeclinedError
from passsearch.evolve.source.parts import Part
from passsearch.evolve.source.splices import Replacement
from passsearch.evolve.source.tokens import Token, closing, texts, tokenise
from passsearch.nvidia.names import stable_name
from passsearch.nvidia.ptx import Symbol

_MAX_LENGTH = 40_000
_UNROLL = re.compile(r"#[ \t]*pragma[ \t]+unroll\b[\w \t()+*-]*(?://.*)?")
_CONDITIONAL = re.compile(r"#\s*(if|el|endif)")
_PRAGMA = re.compile(r"#\s*pragma\s+(?:unroll|nounroll|clang loop)\b")
# Each of these could make the compiler read the text otherwise than it is read here.
_DISGUISES = ("\\", '"', "'", "/*", "<%", "%>", "%:")
# Promises that no replay can check, and ways out of the language. Each is allowed where the original has it.
_RESERVED = (
    "__restrict__", "__restrict", "__builtin_assume", "__builtin_assume_aligned", "__builtin_unreachable", "__assume",
    "asm", "__asm", "__asm__", "_Pragma", "__pragma", "__host__", "__attribute__", "__attribute", "extern",
)  # fmt: skip
_HELPER_WORDS = {"__device__", "__forceinline__", "__noinline__", "__half", "__half2", "__nv_bfloat16"}
_LOCAL = {"static", "inline", "__forceinline__"}


def vet_text(source: str, parts: Sequence[Part], taken: Collection[str]) -> list[Replacement]:
    """Raises DeclinedError unless it is parts, with the first, and new functions. `taken` are the unit's names."""
    if len(source) > _MAX_LENGTH:
        raise DeclinedError(f"it is over {_MAX_LENGTH} characters long")
    if re.search(r"\\\s*\n|\?\?[=/'()!<>-]", source) or not re.sub("[\n\t]", "", source).isprintable():
        raise DeclinedError("it holds a joined line, a trigraph or an unprintable character")
    tokens, own = tokenise(source), {token.text for part in parts for token in tokenise(part.definition.source)}
    for token in tokens:
        if token.text in _DISGUISES or token.kind == "raw" or (token.kind == "sign" and not token.text.isascii()):
            raise DeclinedError(f"it holds {token.text[:20]!r}, which is not plain C++")
        if token.text in _RESERVED and token.text not in own:
            raise DeclinedError(f"it adds {token.text}")
    by_head = {tuple(part.definition.head): part for part in parts}
    functions = [(by_head.get(tuple(texts(head))), head, body) for head, body in functions_in(tokens)]
    for part, head, body in functions:
        _vet_directives(body if part else [*head, *body], own)
    replaced = [part for part, _, _ in functions if part]
    if parts[0] not in replaced or not functions[-1][0]:
        raise DeclinedError("it does not end in the kernel with its signature unchanged")
    if len(set(replaced)) < len(replaced):
        raise DeclinedError("it defines one function twice")
    replacements, start = [], 0
    for part, head, body in functions:
        if not part:
            _vet_helper(texts(head), taken)
            continue
        helpers = source[start : head[0].start].lstrip()
        if part.definition.is_lambda and tokenise(helpers):
            raise DeclinedError("no function can stand before a lambda; define a lambda inside it")
        signature, start = source[head[0].start : body[0].start], body[-1].end
        replacements.append(Replacement(part, helpers, signature, source[body[0].start : start]))
    return replacements


def functions_in(tokens: Sequence[Token]) -> Iterator[tuple[Sequence[Token], Sequence[Token]]]:
    """The head and the body of each function. Raises DeclinedError for anything else at the top level."""
    start = 0
    while start < len(tokens):
        body = next((p for p in range(start, len(tokens)) if tokens[p].text in ("{", "}", ";")), None)
        last = closing(tokens, body) if body and tokens[body].text == "{" else None
        if not (body and last and not {")", "]"}.isdisjoint(texts(tokens[start:body]))):
            raise DeclinedError(f"it holds more than whole functions, from {' '.join(texts(tokens[start:][:6]))!r} on")
        yield tokens[start:body], tokens[body : last + 1]
        start = last + 1


def _vet_directives(tokens: Sequence[Token], own: Collection[str]) -> None:
    depth, opened = 0, list[int]()
    for token in tokens:
        depth += (token.text == "{") - (token.text == "}")
        if token.kind != "directive":
            continue
        is_own = token.text in own and "/*" not in token.text
        conditional = _CONDITIONAL.match(token.text) if is_own else None
        if not (depth > 0 and (conditional or _UNROLL.fullmatch(token.text) or (is_own and _PRAGMA.match(token.text)))):
            raise DeclinedError(f"it has the directive {token.text[:60]!r}; only #pragma unroll may be added")
        if conditional and conditional[1] != "if" and (not opened or opened.pop() != depth):
            raise DeclinedError("a branch of its #if has unbalanced braces")
        if conditional and conditional[1] != "endif":
            opened.append(depth)
    if opened:
        raise DeclinedError("its #if has no #endif")


def _vet_helper(head: list[str], taken: Collection[str]) -> None:
    shown, opening = " ".join(head)[:80], head.index("(") if "(" in head else 0
    name, before = head[opening - 1], set(head[:opening])
    is_marked = any(word == "[" or (word.startswith("__") and word not in _HELPER_WORDS) for word in before)
    if "__device__" not in before or is_marked or head[-1] != ")":
        raise DeclinedError(f"it touches host code: {shown!r} is not a plain __device__ function")
    if before.isdisjoint(_LOCAL):
        raise DeclinedError(f"its helper {name} is neither static nor inline")
    if name in taken or not name.isidentifier() or "operator" in before:
        raise DeclinedError(f"its helper {name} has a name that the unit already uses")


def vet_code(reached: Sequence[Symbol], original: Sequence[Symbol]) -> None:
    """Each is a kernel with all that it reaches. What the original does not reach was never recorded."""

    def outside(symbols: Sequence[Symbol]) -> set[str]:
        shared = (s for s in symbols[1:] if s.is_state or s.kind == "entry" or not s.is_definition)
        return {"dynamic shared memory" if s.kind == "shared" else stable_name(s.name) for s in shared}

    if reached[0].parameters != original[0].parameters:
        raise DeclinedError("it changes the kernel's parameters")
    if added := outside(reached) - outside(original):
        raise DeclinedError(f"it uses {min(added)}, which the original does not")

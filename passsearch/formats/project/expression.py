"""Integer expressions from passsearch.toml. Python's parser reads them, but nothing ever runs them as code."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

# With no powers or shifts, the length also bounds the size of a result and the depth of the tree.
_MAX_LENGTH = 300
_ALLOWED = "whole numbers, names, + - * // %, comparisons, and, or, not, `a if c else b`, min, max and ceil_div"
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max, "ceil_div": lambda a, b: -(-a // b)}

Evaluate = Callable[[Mapping[str, int]], int]


class Expression:
    """Raises ValueError for text outside the language. `evaluate` raises only ZeroDivisionError."""

    def __init__(self, text: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise ValueError(f"an expression has at most {_MAX_LENGTH} characters")
        self.names: set[str] = set()
        try:
            self.evaluate = self._translate(ast.parse(" ".join(text.split()), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ValueError(f"{text!r} is not an integer expression. It may use {_ALLOWED}") from error

    def _translate(self, node: ast.expr) -> Evaluate:
        match node:
            case ast.Constant(int(number)):
                return lambda _: int(number)
            case ast.Name(name):
                self.names.add(name)
                return lambda values: values[name]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                only = self._translate(operand)
                return lambda values: int(_OPERATORS[type(op)](only(values)))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._binary(_OPERATORS[type(op)], left, right)
            case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
                return self._binary(_FUNCTIONS[name], left, right)
            case ast.Compare(left, ops, rights) if all(type(op) in _OPERATORS for op in ops):
                pairs = zip(ops, (left, *rights), rights, strict=False)
                links = [self._binary(_OPERATORS[type(op)], first, second) for op, first, second in pairs]
                return lambda values: int(all(link(values) for link in links))
            case ast.BoolOp(op, operands):
                parts, join = [self._translate(part) for part in operands], all if isinstance(op, ast.And) else any
                return lambda values: int(join(part(values) for part in parts))
            case ast.IfExp(test, body, otherwise):
                condition, chosen, other = map(self._translate, (test, body, otherwise))
                return lambda values: chosen(values) if condition(values) else other(values)
        raise ValueError(type(node).__name__)

    def _binary(self, function: Callable[[int, int], int], left: ast.expr, right: ast.expr) -> Evaluate:
        first, second = self._translate(left), self._translate(right)
        return lambda values: int(function(first(values), second(values)))


@lru_cache(1024)
def parsed(text: str) -> Expression:
    return Expression(text)

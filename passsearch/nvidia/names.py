"""Kernel names that are equal in every build and checkout."""

import ctypes
import re
from functools import cache

VARIANT_MARK = "__passsearch"

# Under separate compilation, nvcc puts the module's id before a static symbol.
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_MODULE_SCOPE = re.compile(r"(\d+)(_GLOBAL__N_|_INTERNAL_)")
_UNSTABLE = re.compile(r"_INTERNAL_\w+::|#\d+(?=})|(?<=\$_)\d+")


@cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")


def demangle(symbol: str) -> str | None:
    function = _runtime()["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    text = function(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    if not text:
        return None
    try:
        return ctypes.string_at(text).decode()
    finally:
        _runtime().free(ctypes.c_void_p(text))


@cache
def stable_name(symbol: str) -> str:
    """The demangled name, without module ids or the numbers of lambdas."""
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    if name := demangle(symbol):
        return _UNSTABLE.sub("", name)
    while scope := _MODULE_SCOPE.search(symbol):
        symbol = symbol[: scope.start()] + symbol[scope.start(2) + int(scope[1]) :]
    return symbol


def is_template(name: str) -> bool:
    """Whether other units can hold this kernel too. Only a template's mangled name has a return type."""
    return name.startswith("void ") and "(anonymous namespace)" not in name


def lambda_owner(name: str) -> str:
    """Such as `lambda in advect`, for a generic kernel whose name holds a lambda's; else empty."""
    marked = re.search(r"\)?(?: const)?::(?:\{lambda\(|\$_)", name)
    if not marked:
        return ""
    depth, head = 0, name[: marked.start() + marked[0].startswith(")")]
    outside = ""
    # Walks back to the start of the template argument, leaving out parameters and template arguments.
    for letter in reversed(head):
        if not depth and letter in "<, ":
            break
        depth += (letter in ")>") - (letter in "(<")
        outside = outside if depth or letter in "(<" else letter + outside
    return f"lambda in {outside.strip(':')}"


def variant_symbol(mangled: str, tag: str) -> str:
    return f"{mangled}{VARIANT_MARK}_{tag}"


def original_symbol(symbol: str) -> str:
    return symbol.partition(VARIANT_MARK)[0]

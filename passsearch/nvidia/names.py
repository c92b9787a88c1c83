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
    """Whether other units can hold this kernel too. Only a template's mangled name has a return type.

    One that was too long or too nested to demangle is taken for a template's, which errs on the safe side.
    """
    return name.startswith(("void ", "_Z")) and "(anonymous namespace)" not in name


def variant_symbol(mangled: str, tag: str) -> str:
    return f"{mangled}{VARIANT_MARK}_{tag}"


def original_symbol(symbol: str) -> str:
    return symbol.partition(VARIANT_MARK)[0]

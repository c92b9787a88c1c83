"""Builtins that libdevice defines under another name."""

from collections.abc import Iterator

# What --use_fast_math substitutes.
_FAST = frozenset({
    "cosf", "exp10f", "expf", "fdividef", "log10f", "log2f", "logf", "powf", "sincosf", "sinf", "tanf", "tanhf",
})  # fmt: skip

_RENAMED = {
    "__finite": "isfinited",
    "__finitel": "isfinited",
    "__isinf": "isinfd",
    "__isinfl": "isinfd",
    "__isnan": "isnand",
    "__isnanl": "isnand",
    "__signbit": "signbitd",
    "__signbitl": "signbitd",
    "labs": "llabs",
    "lrint": "llrint",
    "lrintf": "llrintf",
    "lround": "llround",
    "lroundf": "llroundf",
}


def libdevice_names(builtin: str, fast_math: bool) -> Iterator[str]:
    """The names that this builtin may have in libdevice, best first."""
    bare = builtin.removeprefix("__")
    if bare in _FAST and (fast_math or builtin != bare):
        yield f"__nv_fast_{bare}"
    yield builtin if builtin.startswith("__nv_") else f"__nv_{_RENAMED.get(builtin, bare)}"

"""Reads of texture objects, as bodies of functions that take the result's address, the object and the coordinates."""

import re
from collections.abc import Sequence

_BUILTIN = re.compile(
    r"__itex(1D|2D|3D|Cubemap)(fetch)?(Layered)?(Lod)?_(?:char_as_)?(?:(u)|s?)(char|short|int|float)([124]?)"
)
_GEOMETRIES = {"1D": ("1d", 1), "2D": ("2d", 2), "3D": ("3d", 3), "Cubemap": ("cube", 3)}
_ELEMENTS = {"char": "i8", "short": "i16", "int": "i32", "float": "float"}


def texture_body(builtin: str, parameters: Sequence[str]) -> str | None:
    if not (found := _BUILTIN.fullmatch(builtin)):
        return None
    shape, is_fetch, is_layered, has_level, is_unsigned, element, lanes = found.groups()
    geometry, axes = _GEOMETRIES[shape]
    if len(parameters) != 2 + axes + bool(is_layered) + bool(has_level):
        return None
    word, stored = "float" if element == "float" else "i32", _ELEMENTS[element]
    kind = "f32" if element == "float" else "u32" if is_unsigned else "s32"
    parts = (geometry, is_layered and "array", has_level and "level", f"v4{kind}", "s32" if is_fetch else "f32")
    operands = [f"{of} %{index}" for index, of in enumerate(parameters)][1:]
    if is_layered:
        operands.insert(1, operands.pop(1 + axes))
    result = f"{{{', '.join([word] * 4)}}}"
    lines = [f"%all = call {result} @llvm.nvvm.tex.unified.{'.'.join(filter(None, parts))}({', '.join(operands)})"]
    for lane in range(int(lanes or 1)):
        lines += [
            f"%word{lane} = extractvalue {result} %all, {lane}",
            f"%value{lane} = {'bitcast' if stored == word else 'trunc'} {word} %word{lane} to {stored}",
            f"%place{lane} = getelementptr {stored}, ptr %0, i32 {lane}",
            f"store {stored} %value{lane}, ptr %place{lane}",
        ]
    return "\n".join([*lines, "ret void"])

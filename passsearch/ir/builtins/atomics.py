"""Atomic builtins, in every type and scope."""

import re

_ATOMIC = re.compile(r"__(i|u|ll|ill|ull|us|f|d|f2|f4)Atomic([A-Za-z]+?)(_block|_system)?")
_TYPES = {
    "i": "i32",
    "u": "i32",
    "ll": "i64",
    "ill": "i64",
    "ull": "i64",
    "us": "i16",
    "f": "float",
    "d": "double",
}
_SCOPES = {None: ' syncscope("device")', "_block": ' syncscope("block")', "_system": ""}
_PTX_SCOPES = {None: "", "_block": ".cta", "_system": ".sys"}
_OPERATIONS = {
    "Add": "add", "And": "and", "Or": "or", "Xor": "xor", "Exch": "xchg", "Min": "min", "Max": "max",
    "Inc": "uinc_wrap", "Dec": "udec_wrap",
}  # fmt: skip


def atomic_body(builtin: str, result: str) -> str | None:
    """The body for a function whose parameters are %0, %1 and so on."""
    match = _ATOMIC.fullmatch(builtin)
    if not match:
        return None
    prefix, name, scope = match.groups()
    if prefix in ("f2", "f4"):
        return _vector_add(int(prefix[1]), result, _PTX_SCOPES[scope])
    element, order = _TYPES[prefix], f"{_SCOPES[scope]} monotonic"
    if name == "CAS":
        exchange = f"%pair = cmpxchg ptr %0, {element} %1, {element} %2{order} monotonic"
        return f"{exchange}\n%r = extractvalue {{{element}, i1}} %pair, 0\nret {element} %r"
    operation = _OPERATIONS.get(name)
    if operation == "add" and element in ("float", "double"):
        operation = "fadd"
    elif operation in ("min", "max") and prefix.startswith("u"):
        operation = f"u{operation}"
    return f"%r = atomicrmw {operation} ptr %0, {element} %1{order}\nret {element} %r" if operation else None


def _vector_add(lanes: int, struct: str, scope: str) -> str:
    indices = range(lanes)
    returned = "{" + ", ".join(["float"] * lanes) + "}"
    outputs, inputs = (", ".join(f"${index + first}" for index in indices) for first in (0, lanes + 1))
    assembly = f"atom{scope}.v{lanes}.f32.add {{{outputs}}}, [${lanes}], {{{inputs}}};"
    constraints = ",".join(["=f"] * lanes + ["l"] + ["f"] * lanes + ["~{memory}"])
    arguments = ", ".join(f"float %in{index}" for index in indices)
    lines = [f"%in{index} = extractvalue {struct} %1, {index}" for index in indices]
    lines.append(f'%old = call {returned} asm sideeffect "{assembly}", "{constraints}"(ptr %0, {arguments})')
    for index in indices:
        previous = f"%r{index - 1}" if index else "poison"
        lines.append(f"%out{index} = extractvalue {returned} %old, {index}")
        lines.append(f"%r{index} = insertvalue {struct} {previous}, float %out{index}, {index}")
    return "\n".join([*lines, f"ret {struct} %r{lanes - 1}"])

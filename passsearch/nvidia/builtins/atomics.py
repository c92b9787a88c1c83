"""Atomic builtins, in every type and scope."""

import re

_ATOMIC = re.compile(r"__(i|u|ll|ill|ull|us|u128|f|d|f2|f4)Atomic([A-Za-z]+?)(_block|_system)?")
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
_SCOPES = {None: "", "_block": ".cta", "_system": ".sys"}
_CONSTRAINTS = {"i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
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
        return _vector_add(int(prefix[1]), result, _SCOPES[scope])
    if prefix == "u128":
        return _exchange_16_bytes(name.lower(), _SCOPES[scope])
    if scope or prefix == "us":
        # LLVM 22 drops the scope of an atomicrmw, and widens a 16-bit exchange to a loop.
        return _as_assembly(prefix, name, _SCOPES[scope])
    element, order = _TYPES[prefix], ' syncscope("device") monotonic'
    if name == "CAS":
        exchange = f"%pair = cmpxchg ptr %0, {element} %1, {element} %2{order} monotonic"
        return f"{exchange}\n%r = extractvalue {{{element}, i1}} %pair, 0\nret {element} %r"
    operation = _OPERATIONS.get(name)
    if operation == "add" and element in ("float", "double"):
        operation = "fadd"
    elif operation in ("min", "max") and prefix.startswith("u"):
        operation = f"u{operation}"
    return f"%r = atomicrmw {operation} ptr %0, {element} %1{order}\nret {element} %r" if operation else None


def _as_assembly(prefix: str, name: str, scope: str) -> str:
    element = _TYPES[prefix]
    bits = {"float": "32", "double": "64"}.get(element, element[1:])
    if name in ("Add", "Inc", "Dec", "Min", "Max"):
        is_signed = name in ("Min", "Max") and not prefix.startswith("u")
        kind = "f" if prefix in ("f", "d") else "s" if is_signed else "u"
    else:
        kind = "b"
    operands = range(1, 3 if name == "CAS" else 2)
    text = f"atom{scope}.{name.lower()}.{kind}{bits} $0, [$1], {', '.join(f'${index + 1}' for index in operands)};"
    register = _CONSTRAINTS[element]
    constraints = ",".join([f"={register}", "l", *[register] * len(operands), "~{memory}"])
    arguments = ", ".join(f"{element} %{index}" for index in operands)
    return f'%r = call {element} asm sideeffect "{text}", "{constraints}"(ptr %0, {arguments})\nret {element} %r'


def _exchange_16_bytes(verb: str, scope: str) -> str:
    """After the address come pointers to the operands, and last one to the place for the old value."""
    names = ["expected", "new"] if verb == "cas" else ["new"]
    lines, arguments, packing = [], ["ptr %0"], ""
    for index, name in enumerate(names, 1):
        lines.append(f"%{name} = load <2 x i64>, ptr %{index}, align 8")
        lines += [f"%{name}{half} = extractelement <2 x i64> %{name}, i32 {half}" for half in (0, 1)]
        arguments += [f"i64 %{name}{half}" for half in (0, 1)]
        packing += f"mov.b128 {name}, {{${2 * index + 1}, ${2 * index + 2}}}; "
    operands = ", ".join(names)
    text = f"{{ .reg .b128 old, {operands}; {packing}atom{scope}.{verb}.b128 old, [$2], {operands}; "
    text += "mov.b128 {$0, $1}, old; }"
    constraints = ",".join(["=l", "=l", *["l"] * len(arguments), "~{memory}"])
    lines.append(f'%old = call {{i64, i64}} asm sideeffect "{text}", "{constraints}"({", ".join(arguments)})')
    return "\n".join([*lines, f"store {{i64, i64}} %old, ptr %{len(names) + 1}, align 8", "ret void"])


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

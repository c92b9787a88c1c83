"""Warp matrix builtins, as inline PTX in functions whose parameters are %0, %1 and so on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NAMED = re.compile(r"llvm\.nvvm\.([hib])mma\.(m\d+n\d+k\d+)\.(ld|st|mma)\.(.*?)(?:\.p0\w+)?")
_CODED = re.compile(r"llvm\.nvvm\.mma\.(?:(ld|st)\.)?.*")
_LAYOUTS = ("row", "col")
# The newer builtins pack their shape, element type and layouts into a leading constant.
_SHAPES = {0x01: "m8n8k4", 0x06: "m8n32k16", 0x17: "m16n16k16", 0x18: "m32n8k16", 0x19: "m16n16k8"}
_ELEMENTS = {0x7: "bf16", 0x8: "tf32", 0x9: "f64", 0xA: "f32"}
_BITS_AND = 0x509010110
# The registers of A and of B, where their elements are integers.
_REGISTERS = {"m16n16k16": (2, 2), "m32n8k16": (4, 1), "m8n32k16": (1, 4), "m8n8k32": (1, 1)}
_CONSTRAINTS = {"i32": "r", "float": "f", "double": "d", "ptr": "l"}


@dataclass(frozen=True)
class _Call:
    result: str
    parameters: Sequence[str]

    def body(self, template: str, *groups: Sequence[int]) -> str:
        """In the template, {0} is the result's registers, and {1} onwards those of each group of parameters."""
        lines: list[str] = []
        outputs = _members(self.result)
        inputs = [[lane for index in group for lane in self._lanes(index, lines)] for group in groups]
        numbers = iter(range(1000))
        sizes = [len(outputs), *map(len, inputs)]
        registers = [", ".join(f"${next(numbers)}" for _ in range(size)) for size in sizes]
        flat = [lane for group in inputs for lane in group]
        constraints = [f"={_CONSTRAINTS[kind]}" for kind in outputs] + [_CONSTRAINTS[kind] for kind, _ in flat]
        constraints += ["~{memory}"] if "ptr" in self.parameters else []
        returned = "{" + ", ".join(outputs) + "}" if len(outputs) > 1 else self.result
        arguments = ", ".join(f"{kind} {name}" for kind, name in flat)
        text = template.format(*registers).replace("<", "{").replace(">", "}")
        call = f'call {returned} asm sideeffect "{text};", "{",".join(constraints)}"({arguments})'
        if not outputs:
            return "\n".join([*lines, call, "ret void"])
        lines.append(f"%r = {call}")
        if not self.result.startswith("<"):
            return "\n".join([*lines, f"ret {self.result} %r"])
        for lane, kind in enumerate(outputs):
            previous = f"%v{lane - 1}" if lane else "poison"
            lines.append(f"%e{lane} = extractvalue {returned} %r, {lane}")
            lines.append(f"%v{lane} = insertelement {self.result} {previous}, {kind} %e{lane}, i32 {lane}")
        return "\n".join([*lines, f"ret {self.result} %v{len(outputs) - 1}"])

    def _lanes(self, index: int, lines: list[str]) -> list[tuple[str, str]]:
        kind = self.parameters[index]
        if not kind.startswith("<"):
            return [(kind, f"%{index}")]
        lanes = [(member, f"%a{index}.{lane}") for lane, member in enumerate(_members(kind))]
        lines += [f"{name} = extractelement {kind} %{index}, i32 {lane}" for lane, (_, name) in enumerate(lanes)]
        return lanes


def _members(kind: str) -> list[str]:
    if vector := re.fullmatch(r"<(\d+) x (\w+)>", kind):
        return [vector[2]] * int(vector[1])
    return [] if kind == "void" else kind.strip("{ }").split(", ")


def wmma_body(builtin: str, result: str, parameters: Sequence[str], constants: Sequence[int | None]) -> str | None:
    if named := _NAMED.fullmatch(builtin):
        return _named(_Call(result, parameters), named, constants)
    if (coded := _CODED.fullmatch(builtin)) and constants[0] is not None:
        return _coded(_Call(result, parameters), coded[1], constants[0])
    return None


def _named(call: _Call, name: re.Match[str], constants: Sequence[int | None]) -> str | None:
    is_half, shape, action, rest = name[1] == "h", name[2], name[3], name[4].split(".")
    count = len(call.parameters)
    if action != "mma":
        if constants[2] not in (0, 1):
            return None
        element = rest[1].replace("i32", "s32") if len(rest) > 1 else "f16" if is_half else "s32"
        suffix = f"sync.aligned.{_LAYOUTS[constants[2] or 0]}.{shape}.{element}"
        if action == "ld":
            return call.body(f"wmma.load.{rest[0]}.{suffix} <{{0}}>, [{{1}}], {{2}}", [0], [1])
        return call.body(f"wmma.store.d.{suffix} [{{1}}], <{{2}}>, {{3}}", [0], range(3, count), [1])
    if name[1] == "b":
        return _bit_product(call, rest[0])
    layouts, saturates = constants[0], constants[1]
    a_size, b_size = (8, 8) if is_half else _REGISTERS.get(shape, (0, 0))
    if layouts is None or saturates is None or not a_size:
        return None
    types = ".".join(rest) if is_half else f"s32.{rest[0]}.{rest[0]}.s32"
    operation = f"{_LAYOUTS[layouts >> 1]}.{_LAYOUTS[layouts & 1]}.{shape}.{types}{'.satfinite' * saturates}"
    b_start, c_start = 2 + a_size, 2 + a_size + b_size
    return call.body(
        f"wmma.mma.sync.aligned.{operation} <{{0}}>, <{{1}}>, <{{2}}>, <{{3}}>",
        *(range(2, b_start), range(b_start, c_start), range(c_start, count)),
    )


def _bit_product(call: _Call, operation: str) -> str:
    instruction = f"wmma.mma.{operation}.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32"
    return call.body(f"{instruction} <{{0}}>, <{{1}}>, <{{2}}>, <{{3}}>", [1], [2], range(3, len(call.parameters)))


def _coded(call: _Call, action: str | None, code: int) -> str | None:
    if code == _BITS_AND and not action:
        return _bit_product(call, "and")
    shape = _SHAPES.get(code >> 32)
    element = _ELEMENTS.get(code >> 4 & 0xF if action else code >> 8 & 0xFF)
    if not shape or not element:
        return None
    if action:
        suffix = f"{'abcd'[code >> 1 & 3]}.sync.aligned.{_LAYOUTS[code & 1]}.{shape}.{element}"
        if action == "ld":
            return call.body(f"wmma.load.{suffix} <{{0}}>, [{{1}}], {{2}}", [1], [2])
        return call.body(f"wmma.store.{suffix} [{{1}}], <{{2}}>, {{3}}", [2], [1], [3])
    layouts = ".".join(_LAYOUTS[(code >> shift & 3) - 1] for shift in (24, 26))
    types = "f64.f64.f64.f64.rn" if element == "f64" else f"f32.{element}.{element}.f32"
    return call.body(
        f"wmma.mma.sync.aligned.{layouts}.{shape}.{types} <{{0}}>, <{{1}}>, <{{2}}>, <{{3}}>", [1], [2], [3]
    )

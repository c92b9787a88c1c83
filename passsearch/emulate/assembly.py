"""The straight-line inline PTX of libdevice, of CUDA's own headers and of our builtins, as LLVM instructions."""

import re
from collections.abc import Sequence

from passsearch.emulate.arithmetic import byte_distances, high_product
from passsearch.emulate.bodies import Body
from passsearch.emulate.layout import RESERVED_SHARED
from passsearch.emulate.threads import read_modify_write

_INTEGERS = {f"{kind}{bits}": f"i{bits}" for kind in "bsu" for bits in (8, 16, 32, 64, 128)}
_TYPES = {"f32": "float", "f64": "double", "bf16": "i16", **_INTEGERS}
_WIDTHS = {"float": 32, "double": 64}
_STATEMENT = re.compile(r"[\s{}]*(?:@(!?)(\w+)\s+)?([a-z.][\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
# All address spaces are one here.
_COPIES = (("cvt", "u64", "u32"), ("cvta", "shared", "u64"))
_MEMORY_WORDS = frozenset({"global", "shared", "nc", "ca", "cg", "cs", "lu", "cta", "gpu", "sys", "relaxed"})

# An LLVM type, and a value of it.
_Typed = tuple[str, str]


class UnknownAssemblyError(Exception):
    """Carries the PTX instruction or operand that is not known."""


def define_assembly(text: str, constraints: Sequence[str], body: Body) -> None:
    """The body may call NVVM's intrinsics."""
    if "mma." in text:
        raise UnknownAssemblyError("tensor cores")
    outputs = sum(constraint.startswith("=") for constraint in constraints)
    snippet = _Snippet(body)
    for index, of in enumerate(body.parameters):
        # An operand that is read and written comes in as one more input, tied to its output by number.
        constraint = constraints[outputs + index]
        snippet.registers[f"${constraint if constraint.isdigit() else outputs + index}"] = of, f"%{index}"
    for statement in text.split(";"):
        if statement.strip("{} \t\n"):
            snippet.run(statement)
    results = body.result.strip("{ }").split(", ")[:outputs]
    body.gives(*(snippet.read(f"${index}", of) for index, of in enumerate(results)))


def _members(operand: str) -> list[str]:
    """Of a vector `{a, b}`, or of a value and its predicate `d|p`."""
    return re.split(r"\s*[,|]\s*", operand.strip("{ }"))


def _width(of: str) -> int:
    if not (of in _WIDTHS or of[1:].isdigit()):
        raise UnknownAssemblyError(f"an operand of type {of}")
    return _WIDTHS.get(of) or int(of[1:])


class _Snippet:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.registers: dict[str, _Typed] = {}
        self._carry = "false"

    def read(self, operand: str, of: str) -> str:
        let = self.body.let
        if re.fullmatch(r"%(laneid|lanemask_\w\w)", operand):
            return let(f"call i32 @llvm.nvvm.read.ptx.sreg.{operand[1:].replace('_', '.')}()")
        if operand == "%reserved_smem_offset_1":
            return str(RESERVED_SHARED)
        if re.fullmatch(r"-?(0|[1-9]\d*|0x[0-9a-fA-F]+)U?", operand) and of.startswith("i"):
            return str(int(operand.rstrip("U"), 0))
        if operand not in self.registers:
            raise UnknownAssemblyError(operand)
        held, value = self.registers[operand]
        if held.startswith("ptr"):
            held, value = "i64", let(f"ptrtoint {held} {value} to i64")
        if of.startswith("ptr"):
            return let(f"inttoptr {held} {value} to {of}")
        if _width(held) == _width(of):
            return let(f"bitcast {held} {value} to {of}")
        if held in _WIDTHS or of in _WIDTHS:
            raise UnknownAssemblyError(f"{operand} as {of}")
        return let(f"{'trunc' if _width(held) > _width(of) else 'zext'} {held} {value} to {of}")

    def run(self, statement: str) -> None:
        parts = _STATEMENT.fullmatch(statement)
        if not parts:
            raise UnknownAssemblyError(statement.strip())
        negation, guard, name, rest = parts.groups()
        if name.startswith((".reg", "membar.", "fence.", "nanosleep.", "griddepcontrol.")):
            return
        operation, *words = name.split(".")
        if operation in ("atom", "vabsdiff4"):
            # These can name a type before an operation.
            words.sort(key=lambda word: word in _TYPES)
        operands = [operand.strip() for operand in _OPERAND.findall(rest)]
        is_known = words and words[-1] in _TYPES and len(operands) > 1
        if not is_known or (guard and (operation in ("ld", "atom", "shfl") or "cc" in words)):
            raise UnknownAssemblyError(name)
        targets = _members(operands[0])
        values = self._evaluate(operation, words, operands[1:], len(targets))
        if not values:
            raise UnknownAssemblyError(name)
        for target, (of, value) in zip(targets, values, strict=False):
            if guard:
                chosen = [f"{of} {value}", f"{of} {self.read(target, of)}"][:: -1 if negation else 1]
                value = self.body.let(f"select i1 {self.read(guard, 'i1')}, {', '.join(chosen)}")
            self.registers[target] = of, value

    def _evaluate(self, operation: str, words: list[str], sources: list[str], count: int) -> list[_Typed]:
        of, let = _TYPES[words[-1]], self.body.let
        if operation == "mov":
            return self._move(of, sources[0], count)
        if (operation, *words) in _COPIES:
            return [("i64", self.read(sources[0], "i64"))]
        if "bf16" in words:
            return self._bfloat16(".".join((operation, *words)), sources[0])
        if operation in ("ld", "atom"):
            return self._access(operation, words, sources, count)
        if operation == "selp":
            first, second = (self.read(source, of) for source in sources[:2])
            return [(of, let(f"select i1 {self.read(sources[2], 'i1')}, {of} {first}, {of} {second}"))]
        values = [self.read(source, of) for source in sources]
        if operation == "shfl" and words[0] == "sync":
            arguments = ", ".join(f"i32 {value}" for value in (values[3], *values[:3]))
            pair = let(f"call {{i32, i1}} @llvm.nvvm.shfl.sync.{words[1]}.i32p({arguments})")
            return [(part, let(f"extractvalue {{i32, i1}} {pair}, {i}")) for i, part in enumerate(("i32", "i1"))]
        if (operation, *words) == ("setp", "equ", "f64"):
            return [("i1", let(f"fcmp ueq double {', '.join(values)}"))]
        value = (self._floating if of in _WIDTHS else self._integer)(operation, words, of, values)
        return [(of, value)] if value else []

    def _bfloat16(self, name: str, source: str) -> list[_Typed]:
        """Only its conversions. It is the upper half of a float."""
        let = self.body.let
        if name == "cvt.f32.bf16":
            return [("i32", let(f"shl i32 {self.read(source, 'i32')}, 16"))]
        if name != "cvt.rn.bf16.f32":
            return []
        bits, number = self.read(source, "i32"), self.read(source, "float")
        is_odd = let(f"and i32 {let(f'lshr i32 {bits}, 16')}, 1")
        rounded = let(f"add i32 {let(f'add i32 {bits}, 32767')}, {is_odd}")
        upper, is_nan = let(f"lshr i32 {rounded}, 16"), let(f"fcmp uno float {number}, 0.0")
        return [("i32", let(f"select i1 {is_nan}, i32 32767, i32 {upper}"))]

    def _move(self, of: str, source: str, count: int) -> list[_Typed]:
        sources, let = _members(source), self.body.let
        if count == len(sources) == 1:
            return [(of, self.read(source, of))]
        part = f"i{_width(of) // max(count, len(sources))}"
        vector, packed = f"<{max(count, len(sources))} x {part}>", "poison"
        if count > 1:
            packed = let(f"bitcast {of} {self.read(source, of)} to {vector}")
            return [(part, let(f"extractelement {vector} {packed}, i32 {index}")) for index in range(count)]
        for index, name in enumerate(sources):
            packed = let(f"insertelement {vector} {packed}, {part} {self.read(name, part)}, i32 {index}")
        return [(of, let(f"bitcast {vector} {packed} to {of}"))]

    def _access(self, operation: str, words: list[str], sources: list[str], count: int) -> list[_Typed]:
        of, let = _TYPES[words[-1]], self.body.let
        verbs = [word for word in words[:-1] if word not in _MEMORY_WORDS and word not in ("v2", "v4")]
        address = self.read(sources[0].strip("[ ]"), "ptr")
        places = [let(f"getelementptr {of}, ptr {address}, i32 {index}") for index in range(count)]
        if operation == "ld" and not verbs:
            values = [let(f"load {of}, ptr {place}") for place in places]
            # A narrow load extends into its register, whose width is not stated.
            is_narrow = words[-1] in ("s8", "s16")
            return [("i64", let(f"sext {of} {v} to i64")) if is_narrow else (of, v) for v in values]
        if operation == "ld" or len(verbs) != 1:
            return []
        operands = [f"{of} {self.read(name, of)}" for source in sources[1:] for name in _members(source)]
        return [
            (of, read_modify_write(self.body, verbs[0], words[-1][0], of, [f"ptr {place}", *operands[index::count]]))
            for index, place in enumerate(places)
        ]

    def _floating(self, operation: str, words: list[str], of: str, values: list[str]) -> str | None:
        if not re.fullmatch(r"(approx|r[nzmp])(\.ftz)?", mode := ".".join(words[:-1]) or "rn"):
            return None
        if operation == "sub":
            operation, values = "add", [values[0], self.body.let(f"fneg {of} {values[1]}")]
        if operation not in ("add", "mul", "fma", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos"):
            return None
        return self.body.intrinsic(f"nvvm.{operation}.{mode}.{of[0]}", of, *values)

    def _integer(self, operation: str, words: list[str], of: str, values: list[str]) -> str | None:
        body, modes, is_signed = self.body, words[:-1], words[-1].startswith("s")
        if operation in ("mul", "mad", "madc") and modes in (["lo"], ["hi"], ["lo", "cc"], ["hi", "cc"]):
            first, second, *addend = values
            is_high = modes[0] == "hi"
            product = (
                high_product(body, of, is_signed, first, second) if is_high else body.let(f"mul {of} {first}, {second}")
            )
            return self._sum("add", of, product, addend[0], operation == "madc", "cc" in modes) if addend else product
        if operation in ("add", "addc", "sub", "subc") and modes in ([], ["cc"]):
            return self._sum(operation[:3], of, values[0], values[1], operation.endswith("c"), "cc" in modes)
        if operation in ("and", "or", "xor"):
            return body.let(f"{operation} {of} {', '.join(values)}")
        if operation in ("shl", "shr") and of == "i32":
            # PTX clamps the distance to the width.
            wide = body.let(f"{'sext' if is_signed else 'zext'} i32 {values[0]} to i64")
            distance = body.let(f"zext i32 {body.intrinsic('umin', of, values[1], '32')} to i64")
            shifted = body.let(f"{'shl' if operation == 'shl' else 'ashr'} i64 {wide}, {distance}")
            return body.let(f"trunc i64 {shifted} to i32")
        if operation == "shf" and modes[1] == "wrap":
            return body.intrinsic(f"fsh{modes[0]}", of, values[1], values[0], values[2])
        if (operation, *words) == ("bmsk", "clamp", "b32"):
            start, count = (body.let(f"zext i32 {body.intrinsic('umin', of, v, '32')} to i64") for v in values)
            ones = body.let(f"sub i64 {body.let(f'shl i64 1, {count}')}, 1")
            return body.let(f"trunc i64 {body.let(f'shl i64 {ones}, {start}')} to i32")
        if operation == "dp4a":
            return body.intrinsic(f"nvvm.idp4a.{words[0][0]}.{words[1][0]}", of, *values)
        if operation == "vabsdiff4" and words in (["u32"] * 3, ["add", *["u32"] * 3]):
            return byte_distances(body, values[0], values[1], values[2] if words[0] == "add" else None)
        if (operation, *words) == ("bfind", "shiftamt", "u32"):
            zeros = body.let(f"call i32 @llvm.ctlz(i32 {values[0]}, i1 false)")
            return body.let(f"select i1 {body.let(f'icmp eq i32 {zeros}, 32')}, i32 -1, i32 {zeros}")
        return None

    def _sum(self, operation: str, of: str, first: str, second: str, takes_carry: bool, sets_carry: bool) -> str:
        let = self.body.let
        left, right = (let(f"zext {of} {value} to i128") for value in (first, second))
        total = let(f"{operation} i128 {left}, {right}")
        if takes_carry:
            total = let(f"{operation} i128 {total}, {let(f'zext i1 {self._carry} to i128')}")
        if sets_carry:
            self._carry = let(f"trunc i128 {let(f'lshr i128 {total}, {_width(of)}')} to i1")
        return let(f"trunc i128 {total} to {of}")

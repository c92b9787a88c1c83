"""NVVM's arithmetic intrinsics. All are exact, but those with `approx` or `full` in their names."""

import re

from passsearch.emulate.bodies import Body

_FLOATS = ("float", "double")
_SMALLEST_NORMAL = {"float": "0x3810000000000000", "double": "0x0010000000000000"}
# As `llvm.set.rounding` numbers them.
_ROUNDINGS = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}
_TO_WHOLE = {"rz": "trunc", "rn": "roundeven", "rp": "ceil", "rm": "floor"}
_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rcp": "fdiv", "d2f": "fptrunc"}
_INTRINSICS = {
    "floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "roundeven", "fabs": "fabs",
    "fmin": "minimumnum", "fmax": "maximumnum",
}  # fmt: skip
_STAND_INS = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "tanh": "tanh", "sqrt": "sqrt"}
_FLOATING = re.compile(r"([a-z0-9]+)(?:\.(r[nzmp]|approx|full))?(\.ftz)?(?:\.(?:f|d|f32|f64))?")


def is_approximate(name: str) -> bool:
    return ".approx" in name or ".full" in name


def define_arithmetic(name: str, body: Body) -> bool:
    """`name` lacks the prefix `llvm.nvvm.`. Returns whether it is known."""
    value = _bits(name, body) or _floating(name, body)
    if value:
        body.gives(value)
    return bool(value)


def flushed(body: Body, of: str, value: str) -> str:
    """Zero of the same sign for a denormal number. `of` may be a vector type."""
    lanes, _, element = of.strip("<>").rpartition(" ")
    limit = f"splat ({element} {_SMALLEST_NORMAL[element]})" if lanes else _SMALLEST_NORMAL[element]
    is_tiny = body.let(f"fcmp olt {of} {body.intrinsic('fabs', of, value)}, {limit}")
    zero = body.intrinsic("copysign", of, "zeroinitializer", value)
    return body.let(f"select {f'<{lanes} i1>' if lanes else 'i1'} {is_tiny}, {of} {zero}, {of} {value}")


def to_integer(body: Body, value: str, is_signed: bool) -> str:
    """Truncates and saturates. A NaN gives 0, or the top bit alone where either type has 64 bits."""
    source, result = body.parameters[0], body.result
    whole = body.let(f"call {result} @llvm.fpto{'s' if is_signed else 'u'}i.sat({source} {value})")
    if source != "double" and result != "i64":
        return whole
    is_nan = body.let(f"fcmp uno {source} {value}, {value}")
    return body.let(f"select i1 {is_nan}, {result} {-(1 << int(result[1:]) - 1)}, {result} {whole}")


def _floating(name: str, body: Body) -> str | None:
    parts = _FLOATING.fullmatch(name)
    if not parts or not body.parameters or not {*body.parameters, body.result} <= {*_FLOATS, "i32", "i64"}:
        return None
    operation, mode, flushes = parts.groups()
    # Of the doubles, only approximate instructions flush.
    flushing = (_FLOATS if mode == "approx" else ("float",)) if flushes else ()
    operands = [flushed(body, of, f"%{i}") if of in flushing else f"%{i}" for i, of in enumerate(body.parameters)]
    if operation == "rcp":
        operands.insert(0, "1.0")
    if mode in ("approx", "full"):
        value = _stand_in(body, operation, operands)
    elif mode and re.fullmatch(r"[fd]2u?(i|ll)", operation):
        value = to_integer(body, body.intrinsic(_TO_WHOLE[mode], body.parameters[0], *operands), "u" not in operation)
    elif mode or operation == "sqrt":
        value = _rounded(body, operation, mode or "rn", operands)
    elif operation == "saturate":
        at_least_zero = body.intrinsic("maximumnum", body.result, *operands, "0.0")
        value = body.intrinsic("minimumnum", body.result, at_least_zero, "1.0")
    else:
        value = body.intrinsic(_INTRINSICS[operation], body.result, *operands) if operation in _INTRINSICS else None
    return flushed(body, body.result, value) if value and body.result in flushing else value


def _stand_in(body: Body, operation: str, operands: list[str]) -> str | None:
    of = body.result
    if operation in ("rcp", "div"):
        return body.let(f"fdiv {of} {', '.join(operands)}")
    if operation == "rsqrt":
        return body.let(f"fdiv {of} 1.0, {body.intrinsic('sqrt', of, *operands)}")
    return body.intrinsic(_STAND_INS[operation], of, *operands) if operation in _STAND_INS else None


def _rounded(body: Body, operation: str, mode: str, operands: list[str]) -> str | None:
    source, result = body.parameters[0], body.result
    if re.fullmatch(r"u?(i|ll)2[fd]", operation):
        instruction = "uitofp" if operation.startswith("u") else "sitofp"
    elif operation in (*_INSTRUCTIONS, "fma", "sqrt"):
        instruction = _INSTRUCTIONS.get(operation, operation)
    else:
        return None
    if mode == "rn":
        if instruction in ("fma", "sqrt"):
            return body.intrinsic(instruction, result, *operands)
        return body.let(f"{instruction} {source} {', '.join(operands)}{f' to {result}' if source != result else ''}")
    body.attributes = "noinline strictfp"
    arguments = [f"{source} {operand}" for operand in operands]
    arguments += ['metadata !"round.dynamic"', 'metadata !"fpexcept.strict"']
    body.do(f"call void @llvm.set.rounding(i32 {_ROUNDINGS[mode]}) strictfp")
    value = body.let(f"call {result} @llvm.experimental.constrained.{instruction}({', '.join(arguments)}) strictfp")
    body.do(f"call void @llvm.set.rounding(i32 {_ROUNDINGS['rn']}) strictfp")
    return value


def high_product(body: Body, of: str, is_signed: bool, first: str, second: str) -> str:
    bits = int(of[1:])
    wide = f"i{2 * bits}"
    left, right = (body.let(f"{'sext' if is_signed else 'zext'} {of} {value} to {wide}") for value in (first, second))
    shifted = body.let(f"lshr {wide} {body.let(f'mul {wide} {left}, {right}')}, {bits}")
    return body.let(f"trunc {wide} {shifted} to {of}")


def byte_distances(body: Body, first: str, second: str, addend: str | None) -> str:
    """PTX's `vabsdiff4` on unsigned bytes: as a word, or summed with an addend."""
    left, right = _bytes(body, first), _bytes(body, second)
    high, low = (body.intrinsic(end, "<4 x i8>", left, right) for end in ("umax", "umin"))
    gaps = body.let(f"sub <4 x i8> {high}, {low}")
    if addend is None:
        return body.let(f"bitcast <4 x i8> {gaps} to i32")
    total = body.let(f"call i32 @llvm.vector.reduce.add(<4 x i32> {body.let(f'zext <4 x i8> {gaps} to <4 x i32>')})")
    return body.let(f"add i32 {total}, {addend}")


def _bits(name: str, body: Body) -> str | None:
    operation, _, suffix = name.partition(".")
    of, is_signed = body.result, not suffix.startswith("u")
    if operation == "mulhi":
        return high_product(body, of, is_signed, "%0", "%1")
    if operation == "mul24":
        shift = "ashr" if is_signed else "lshr"
        left, right = (body.let(f"{shift} i32 {body.let(f'shl i32 %{index}, 8')}, 8") for index in (0, 1))
        return body.let(f"mul i32 {left}, {right}")
    if operation == "sad":
        high, low = (body.intrinsic(f"{'s' if is_signed else 'u'}{end}", of, "%0", "%1") for end in ("max", "min"))
        return body.let(f"add {of} %2, {body.let(f'sub {of} {high}, {low}')}")
    if name in ("d2i.lo", "d2i.hi"):
        return body.let(
            f"extractelement <2 x i32> {body.let('bitcast double %0 to <2 x i32>')}, i32 {int(suffix == 'hi')}"
        )
    if name == "lohi.i2d":
        return body.let(f"bitcast <2 x i32> {_pair(body)} to double")
    if name == "prmt":
        return _permute(body)
    if operation == "idp4a":
        left, right = (
            body.let(f"{'sext' if sign == 's' else 'zext'} <4 x i8> {_bytes(body, f'%{index}')} to <4 x i32>")
            for index, sign in enumerate(suffix.split("."))
        )
        total = body.let(f"call i32 @llvm.vector.reduce.add(<4 x i32> {body.let(f'mul <4 x i32> {left}, {right}')})")
        return body.let(f"add i32 {total}, %2")
    return None


def _bytes(body: Body, word: str) -> str:
    return body.let(f"bitcast i32 {word} to <4 x i8>")


def _pair(body: Body) -> str:
    low = body.let("insertelement <2 x i32> poison, i32 %0, i32 0")
    return body.let(f"insertelement <2 x i32> {low}, i32 %1, i32 1")


def _permute(body: Body) -> str:
    """Each nibble of the selector picks one of eight bytes; its top bit spreads that byte's sign."""
    source, result = body.let(f"bitcast <2 x i32> {_pair(body)} to <8 x i8>"), "poison"
    for place in range(4):
        nibble = body.let(f"lshr i32 %2, {4 * place}")
        byte = body.let(f"extractelement <8 x i8> {source}, i32 {body.let(f'and i32 {nibble}, 7')}")
        spreads = body.let(f"trunc i32 {body.let(f'lshr i32 {nibble}, 3')} to i1")
        byte = body.let(f"select i1 {spreads}, i8 {body.let(f'ashr i8 {byte}, 7')}, i8 {byte}")
        result = body.let(f"insertelement <4 x i8> {result}, i8 {byte}, i32 {place}")
    return body.let(f"bitcast <4 x i8> {result} to i32")

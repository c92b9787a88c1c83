"""Makes each traced thread log the code that it runs and the addresses that it touches."""

from collections.abc import Iterator

from passsearch.analysis.control.flow import flattened, loop_nest
from passsearch.emulate.arithmetic import is_approximate
from passsearch.emulate.bodies import Bodies, Body
from passsearch.emulate.program import AccessKind, Operation, Segment, Site
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Op, Value, instructions_of, terminator

_BY_OPCODE: dict[int, Operation] = {
    **dict.fromkeys((Op.UDIV, Op.SDIV, Op.UREM, Op.SREM), "integer-divide"),
    **dict.fromkeys((Op.FPTOUI, Op.FPTOSI, Op.UITOFP, Op.SITOFP, Op.FPTRUNC, Op.FPEXT), "convert"),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.LSHR, Op.ASHR, Op.AND, Op.OR, Op.XOR), "integer"),
    **dict.fromkeys((Op.ICMP, Op.SELECT), "integer"),
    Op.FDIV: "float-divide",
    Op.SWITCH: "branch",
}
_BY_PREFIX: dict[tuple[str, ...], Operation | None] = {
    ("read.", "lifetime.", "assume", "experimental.", "membar.", "d2i.lo", "d2i.hi", "lohi."): None,
    ("barrier",): "barrier",
    ("bar.warp", "shfl", "vote", "match", "redux"): "warp",
    ("div.", "rcp.", "sqrt."): "float-divide",
    ("f2", "d2", "i2", "ui2", "ll2", "ull2"): "convert",
}
_FLOATING: dict[int, Operation] = {TypeKind.FLOAT: "single", TypeKind.DOUBLE: "double"}


def instrument(module: Module, bodies: Bodies) -> tuple[Segment, ...]:
    """Segments are numbered so that lanes meet again if the lowest number always runs first."""
    segments: list[Segment] = []
    sites = 0
    for block in (block for function in module.definitions for block in _in_flow_order(function.blocks)):
        begins = True
        for instruction in instructions_of(block):
            if instruction.op in (Op.PHI, Op.ALLOCA):
                continue
            if begins:
                segments.append(Segment([], {}))
                number = Value.constant(Type.integer(64), len(segments))
                Builder(module, instruction).call("emulate.log", Type.void(), [number])
            accesses = list(_accesses(module, instruction))
            for address, kind, width in accesses:
                segments[-1].sites.append(Site(sites, kind, width))
                sites += 1
                _log_address(bodies, address, instruction)
            if operation := "memory" if accesses else _operation(instruction):
                segments[-1].operations[operation] = segments[-1].operations.get(operation, 0) + 1
            # A recursive function stays a call, and logs segments of its own.
            begins = bool(instruction.called_name) and not instruction.callee.is_declaration
    return tuple(segments)


def _log_address(bodies: Bodies, address: Value, before: Value) -> None:
    body = Body(Type.void(), [address.type])
    cast = "ptrtoint" if address.type.kind == TypeKind.POINTER else "zext" if address.type.bits < 64 else "bitcast"
    body.do(f"call void @emulate.log(i64 {body.let(f'{cast} {address.type} %0 to i64')})")
    body.gives()
    bodies.call(body, Type.void(), [address], before)


def _accesses(module: Module, instruction: Value) -> Iterator[tuple[Value, AccessKind, int]]:
    name, assembly = instruction.called_name, instruction.assembly or ""
    if instruction.op == Op.LOAD or name.startswith(("llvm.nvvm.ldg.", "llvm.nvvm.ldu.")):
        yield instruction.operand(0), "load", module.size_of(instruction.type)
    elif instruction.op == Op.STORE:
        yield instruction.operand(1), "store", module.size_of(instruction.operand(0).type)
    elif instruction.op in (Op.ATOMICRMW, Op.CMPXCHG):
        yield instruction.operand(0), "atomic", module.size_of(instruction.operand(1).type)
    elif name.startswith("llvm.nvvm.atomic."):
        yield instruction.operand(0), "atomic", module.size_of(instruction.type)
    elif name.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
        length = instruction.operand(2).integer or 0
        if not name.startswith("llvm.memset"):
            yield instruction.operand(1), "load", length
        yield instruction.operand(0), "store", length
    elif "[" in assembly and instruction.arguments and str(instruction.type) != "void":
        yield instruction.operand(0), "atomic" if "atom." in assembly else "load", module.size_of(instruction.type)


def _operation(instruction: Value) -> Operation | None:
    """None for what costs a GPU nothing, as a rule."""
    if instruction.op == Op.BRANCH:
        return "branch" if len(instruction.operands) > 1 else None
    if instruction.op == Op.GEP:
        return "integer" if any(index.integer is None for index in instruction.operands[1:]) else None
    if instruction.op in (Op.FADD, Op.FSUB, Op.FMUL, Op.FCMP):
        return _FLOATING.get(instruction.operand(0).type.kind, "single")
    if instruction.op != Op.CALL:
        return _BY_OPCODE.get(instruction.op)
    name = instruction.assembly or instruction.called_name.removeprefix("llvm.").removeprefix("nvvm.")
    if is_approximate(name):
        return "special"
    by_type = _FLOATING.get(instruction.type.kind, "integer")
    return next((operation for prefixes, operation in _BY_PREFIX.items() if name.startswith(prefixes)), by_type)


def _in_flow_order(blocks: list[int]) -> list[int]:
    successors = {block: terminator(block).successors for block in blocks}
    return list(flattened(loop_nest(blocks[0], successors)))

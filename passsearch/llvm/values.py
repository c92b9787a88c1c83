"""LLVM values: constants, globals, functions and instructions."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from passsearch.llvm.c_api import llvm, pointers
from passsearch.llvm.types import Type

FUNCTION_INDEX = 0xFFFFFFFF
RELAXED = 2


class Kind(IntEnum):
    ARGUMENT = 0
    FUNCTION = 5
    VARIABLE = 8
    EXPRESSION = 10
    UNDEFINED = 14
    INTEGER = 18
    FLOAT = 19
    NULL = 20
    ASSEMBLY = 23
    INSTRUCTION = 24
    POISON = 25


class Op(IntEnum):
    RETURN = 1
    BRANCH = 2
    SWITCH = 3
    UNREACHABLE = 7
    ADD = 8
    FADD = 9
    SUB = 10
    FSUB = 11
    MUL = 12
    FMUL = 13
    UDIV = 14
    SDIV = 15
    FDIV = 16
    UREM = 17
    SREM = 18
    SHL = 20
    LSHR = 21
    ASHR = 22
    AND = 23
    OR = 24
    XOR = 25
    ALLOCA = 26
    LOAD = 27
    STORE = 28
    GEP = 29
    TRUNC = 30
    ZEXT = 31
    SEXT = 32
    FPTOUI = 33
    FPTOSI = 34
    UITOFP = 35
    SITOFP = 36
    FPTRUNC = 37
    FPEXT = 38
    PTRTOINT = 39
    BITCAST = 41
    ICMP = 42
    FCMP = 43
    PHI = 44
    CALL = 45
    SELECT = 46
    EXTRACTELEMENT = 50
    INSERTELEMENT = 51
    EXTRACTVALUE = 53
    INSERTVALUE = 54
    FENCE = 55
    CMPXCHG = 56
    ATOMICRMW = 57
    ADDRSPACECAST = 60
    FNEG = 66
    FREEZE = 68


class Predicate(IntEnum):
    """Of an integer comparison."""

    EQ, NE, UGT, UGE, ULT, ULE, SGT, SGE, SLT, SLE = range(32, 42)

    @property
    def swapped(self) -> "Predicate":
        return Predicate[self.name.translate(str.maketrans("LG", "GL"))]

    @property
    def negated(self) -> "Predicate":
        if self in (Predicate.EQ, Predicate.NE):
            return Predicate(self ^ 1)
        return Predicate[self.name.translate(str.maketrans("LGTE", "GLET"))]


class Linkage(IntEnum):
    EXTERNAL = 0
    AVAILABLE_EXTERNALLY = 1
    INTERNAL = 8


def chain(first: int | None, following: Any) -> Iterator[int]:
    """Walks one of LLVM's linked lists. The current item may be erased meanwhile."""
    while first:
        current, first = first, following(first)
        yield current


def attribute_kind(name: str) -> int:
    return int(llvm().GetEnumAttributeKindForName(name.encode(), len(name)))


def attribute(name: str, value: int | str | Type = 0) -> int:
    context = llvm().context
    if isinstance(value, str):
        return int(llvm().CreateStringAttribute(context, name.encode(), len(name), value.encode(), len(value)))
    if isinstance(value, Type):
        return int(llvm().CreateTypeAttribute(context, attribute_kind(name), value.ref))
    return int(llvm().CreateEnumAttribute(context, attribute_kind(name), value))


def metadata(items: Sequence["str | int | Value"]) -> int:
    """A node of strings, constants and other nodes."""

    def operand(item: str | int | Value) -> int:
        if isinstance(item, str):
            return int(llvm().MDStringInContext2(llvm().context, item.encode(), len(item)))
        return int(llvm().ValueAsMetadata(item.ref)) if isinstance(item, Value) else item

    return int(llvm().MDNodeInContext2(llvm().context, pointers([operand(item) for item in items]), len(items)))


def scope_number(name: str) -> int:
    """The whole system's name is empty."""
    return int(llvm().GetSyncScopeID(llvm().context, name.encode(), len(name)))


def _metadata_kind(name: str) -> int:
    return int(llvm().GetMDKindIDInContext(llvm().context, name.encode(), len(name)))


def _text(getter: Any, ref: int) -> str:
    return bytes(getter(ref, ctypes.byref(ctypes.c_size_t())) or b"").decode(errors="replace")


class Value(NamedTuple):
    ref: int

    @staticmethod
    def constant(of: Type, value: int) -> "Value":
        return Value(llvm().ConstInt(of.ref, value % (1 << min(of.bits, 64)), 0))

    @staticmethod
    def real(of: Type, value: float) -> "Value":
        return Value(llvm().ConstReal(of.ref, value))

    @staticmethod
    def zero(of: Type) -> "Value":
        return Value(llvm().ConstNull(of.ref))

    @staticmethod
    def undefined(of: Type) -> "Value":
        return Value(llvm().GetUndef(of.ref))

    @property
    def kind(self) -> int:
        return int(llvm().GetValueKind(self.ref))

    @property
    def type(self) -> Type:
        return Type(llvm().TypeOf(self.ref))

    @property
    def name(self) -> str:
        return _text(llvm().GetValueName2, self.ref)

    @property
    def integer(self) -> int | None:
        is_small = self.kind == Kind.INTEGER and self.type.bits <= 64
        return int(llvm().ConstIntGetSExtValue(self.ref)) if is_small else None

    @property
    def number(self) -> float | None:
        """Of a floating-point constant."""
        return llvm().ConstRealGetDouble(self.ref, ctypes.byref(ctypes.c_int())) if self.kind == Kind.FLOAT else None

    @property
    def op(self) -> int:
        """The opcode of an instruction or constant expression, else 0."""
        opcode = llvm().GetInstructionOpcode(self.ref)
        return int(opcode or (llvm().GetConstOpcode(self.ref) if self.kind == Kind.EXPRESSION else 0))

    @property
    def operands(self) -> list["Value"]:
        return [self.operand(index) for index in range(llvm().GetNumOperands(self.ref))]

    def operand(self, index: int) -> "Value":
        return Value(llvm().GetOperand(self.ref, index))

    @property
    def users(self) -> list["Value"]:
        return [Value(llvm().GetUser(use)) for use in chain(llvm().GetFirstUse(self.ref), llvm().GetNextUse)]

    @property
    def origin(self) -> "Value":
        """Of a pointer: the one that its GEPs and casts between address spaces start from."""
        pointer = self
        while pointer.op in (Op.GEP, Op.ADDRSPACECAST):
            pointer = pointer.operand(0)
        return pointer

    def rename(self, name: str) -> None:
        llvm().SetValueName2(self.ref, name.encode(), len(name.encode()))

    def replace_with(self, other: "Value") -> None:
        llvm().ReplaceAllUsesWith(self.ref, other.ref)

    # Instructions

    @property
    def block(self) -> int:
        return int(llvm().GetInstructionParent(self.ref))

    @property
    def callee(self) -> "Value":
        return Value(llvm().GetCalledValue(self.ref))

    @property
    def called_name(self) -> str:
        """Empty for anything but a direct call."""
        return self.callee.name if self.op == Op.CALL and self.callee.kind == Kind.FUNCTION else ""

    @property
    def arguments(self) -> list["Value"]:
        return self.operands[: llvm().GetNumArgOperands(self.ref)]

    @property
    def assembly(self) -> str | None:
        """The text of a call to inline assembly."""
        is_assembly = self.op == Op.CALL and self.callee.kind == Kind.ASSEMBLY
        return _text(llvm().GetInlineAsmAsmString, self.callee.ref) if is_assembly else None

    @property
    def assembly_constraints(self) -> list[str]:
        return _text(llvm().GetInlineAsmConstraintString, self.callee.ref).split(",")

    @property
    def is_plain_access(self) -> bool:
        """A load or store that is neither volatile nor atomic."""
        return self.op in (Op.LOAD, Op.STORE) and not (llvm().GetVolatile(self.ref) or llvm().GetOrdering(self.ref))

    @property
    def is_relaxed_among_blocks(self) -> bool:
        """Of an atomic."""
        is_local = llvm().GetAtomicSyncScopeID(self.ref) not in map(scope_number, ("device", ""))
        return llvm().GetOrdering(self.ref) == RELAXED and not (is_local or llvm().GetVolatile(self.ref))

    @property
    def atomic_operation(self) -> int:
        return int(llvm().GetAtomicRMWBinOp(self.ref))

    @property
    def has_no_signed_wrap(self) -> bool:
        return bool(llvm().GetNSW(self.ref))

    @property
    def has_no_unsigned_wrap(self) -> bool:
        return bool(llvm().GetNUW(self.ref))

    @property
    def is_sign_extension(self) -> bool:
        return self.op == Op.SEXT or (self.op == Op.ZEXT and bool(llvm().GetNNeg(self.ref)))

    @property
    def alignment(self) -> int:
        return int(llvm().GetAlignment(self.ref))

    @property
    def is_disjoint(self) -> bool:
        """Of an `or`: whether it is a sum."""
        return bool(llvm().GetIsDisjoint(self.ref))

    @property
    def predicate(self) -> Predicate:
        return Predicate(llvm().GetICmpPredicate(self.ref))

    @property
    def incoming(self) -> list[tuple["Value", int]]:
        """A phi's values, each with the block that it comes from."""
        return [(value, llvm().GetIncomingBlock(self.ref, index)) for index, value in enumerate(self.operands)]

    @property
    def member_path(self) -> list[int]:
        """The indices of an `extractvalue`."""
        return list((ctypes.c_uint * llvm().GetNumIndices(self.ref)).from_address(llvm().GetIndices(self.ref)))

    @property
    def successors(self) -> list[int]:
        return [llvm().GetSuccessor(self.ref, index) for index in range(llvm().GetNumSuccessors(self.ref))]

    @property
    def cases(self) -> list["Value"]:
        """A switch's values, for its successors after the first."""
        return [Value(llvm().GetSwitchCaseValue(self.ref, index)) for index in range(1, len(self.successors))]

    def argument_alignment(self, index: int) -> int:
        given = llvm().GetCallSiteEnumAttribute(self.ref, index + 1, attribute_kind("align"))
        return int(llvm().GetEnumAttributeValue(given)) if given else 1

    def add_incoming(self, value: "Value", block: int) -> None:
        llvm().AddIncoming(self.ref, pointers([value.ref]), pointers([block]), 1)

    def retarget(self, blocks: Mapping[int, int]) -> None:
        for index, successor in enumerate(self.successors):
            llvm().SetSuccessor(self.ref, index, blocks.get(successor, successor))

    def set_operand(self, index: int, value: "Value") -> None:
        llvm().SetOperand(self.ref, index, value.ref)

    def replace_operand(self, old: "Value", new: "Value") -> None:
        for index in (index for index, operand in enumerate(self.operands) if operand == old):
            self.set_operand(index, new)

    def has_metadata(self, name: str) -> bool:
        return bool(llvm().GetMetadata(self.ref, _metadata_kind(name)))

    def set_metadata(self, name: str, node: int) -> None:
        llvm().SetMetadata(self.ref, _metadata_kind(name), llvm().MetadataAsValue(llvm().context, node))

    def set_range(self, end: int) -> None:
        """Of a call or a load that gives from 0 to less than this."""
        self.set_metadata("range", metadata([Value.constant(self.type, bound) for bound in (0, end)]))

    def erase(self, replacement: "Value | None" = None) -> None:
        if replacement is not None:
            self.replace_with(replacement)
        llvm().InstructionEraseFromParent(self.ref)

    # Functions and variables

    @property
    def is_declaration(self) -> bool:
        return bool(llvm().IsDeclaration(self.ref))

    @property
    def source_place(self) -> tuple[str, int]:
        length = ctypes.c_uint()
        file = llvm().GetDebugLocFilename(self.ref, ctypes.byref(length))
        name = ctypes.string_at(file, length.value).decode(errors="replace") if file else ""
        return name, llvm().GetDebugLocLine(self.ref)

    @property
    def value_type(self) -> Type:
        return Type(llvm().GlobalGetValueType(self.ref))

    @property
    def parameters(self) -> list["Value"]:
        return [Value(llvm().GetParam(self.ref, index)) for index in range(llvm().CountParams(self.ref))]

    @property
    def blocks(self) -> list[int]:
        return list(chain(llvm().GetFirstBasicBlock(self.ref), llvm().GetNextBasicBlock))

    @property
    def instructions(self) -> list["Value"]:
        return [value for block in self.blocks for value in instructions_of(block)]

    def delete(self, replacement: "Value") -> None:
        """Of a variable."""
        self.replace_with(replacement)
        llvm().DeleteGlobal(self.ref)

    def take_blocks_of(self, other: "Value") -> None:
        for block in other.blocks:
            llvm().RemoveBasicBlockFromParent(block)
            llvm().AppendExistingBasicBlock(self.ref, block)

    def set_linkage(self, linkage: Linkage) -> None:
        llvm().SetVisibility(self.ref, 0)
        llvm().SetComdat(self.ref, None)
        llvm().SetLinkage(self.ref, linkage)

    def has_attribute(self, name: str, index: int = FUNCTION_INDEX) -> bool:
        if kind := attribute_kind(name):
            return bool(llvm().GetEnumAttributeAtIndex(self.ref, index, kind))
        return bool(llvm().GetStringAttributeAtIndex(self.ref, index, name.encode(), len(name)))

    def add_attribute(self, name: str, value: int | str | Type = 0, index: int = FUNCTION_INDEX) -> None:
        add = llvm().AddCallSiteAttribute if self.kind == Kind.INSTRUCTION else llvm().AddAttributeAtIndex
        add(self.ref, index, attribute(name, value))

    def remove_attribute(self, name: str, index: int = FUNCTION_INDEX) -> None:
        if self.kind == Kind.INSTRUCTION:
            llvm().RemoveCallSiteEnumAttribute(self.ref, index, attribute_kind(name))
        elif kind := attribute_kind(name):
            llvm().RemoveEnumAttributeAtIndex(self.ref, index, kind)
        else:
            llvm().RemoveStringAttributeAtIndex(self.ref, index, name.encode(), len(name))


def instructions_of(block: int) -> list[Value]:
    return list(map(Value, chain(llvm().GetFirstInstruction(block), llvm().GetNextInstruction)))


def terminator(block: int) -> Value:
    return Value(llvm().GetBasicBlockTerminator(block))

"""LLVM modules for the NVPTX target: parsing, passes and code generation."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from passsearch.errors import CompileError
from passsearch.ir.llvm.c_api import llvm, pointers
from passsearch.ir.llvm.types import Type
from passsearch.ir.llvm.values import Op, Value, chain

TRIPLE = b"nvptx64-nvidia-cuda"
_RETURN_STATUS = 2
_SIGNED_AT_MOST = 41


@dataclass(frozen=True)
class Target:
    arch: str
    ptx_version: str
    codegen_level: int = 3

    def machine(self) -> int:
        target, message = ctypes.c_void_p(), ctypes.c_char_p()
        llvm().GetTargetFromTriple(TRIPLE, ctypes.byref(target), ctypes.byref(message))
        # LLVM 22 knows PTX up to 9.0, and every later version accepts that code.
        features = f"+ptx{min(int(self.ptx_version.replace('.', '')), 90)}".encode()
        return int(llvm().CreateTargetMachine(target, TRIPLE, self.arch.encode(), features, self.codegen_level, 0, 0))


class Module:
    def __init__(self, code: bytes, target: Target) -> None:
        """Parses bitcode or textual IR."""
        buffer = llvm().CreateMemoryBufferWithMemoryRangeCopy(code, len(code), b"kernel")
        module, message = ctypes.c_void_p(), ctypes.c_char_p()
        if llvm().ParseIRInContext(llvm().context, buffer, ctypes.byref(module), ctypes.byref(message)):
            raise CompileError(f"LLVM cannot read the device IR: {_message(message)}")
        self.ref = module.value
        self.target = target
        self._machine = target.machine()
        # NVIDIA's layout has 32-bit shared pointers, which LLVM's back end does not expect.
        llvm().SetTarget(self.ref, TRIPLE)
        llvm().SetModuleDataLayout(self.ref, llvm().CreateTargetDataLayout(self._machine))
        self._layout = llvm().GetModuleDataLayout(self.ref)

    @property
    def functions(self) -> list[Value]:
        return list(map(Value, chain(llvm().GetFirstFunction(self.ref), llvm().GetNextFunction)))

    @property
    def definitions(self) -> list[Value]:
        return [function for function in self.functions if not function.is_declaration]

    @property
    def instructions(self) -> list[Value]:
        return [instruction for function in self.definitions for instruction in function.instructions]

    @property
    def variables(self) -> list[Value]:
        return list(map(Value, chain(llvm().GetFirstGlobal(self.ref), llvm().GetNextGlobal)))

    def function(self, name: str) -> Value | None:
        ref = llvm().GetNamedFunction(self.ref, name.encode())
        return Value(ref) if ref else None

    def calls_to(self, name: str) -> list[Value]:
        function = self.function(name)
        return [user for user in function.users if user.op == Op.CALL] if function else []

    def declare(self, name: str, result: Type, parameters: Sequence[Type]) -> Value:
        signature = result.function_of(parameters)
        return self.function(name) or Value(llvm().AddFunction(self.ref, name.encode(), signature.ref))

    def size_of(self, of: Type) -> int:
        return int(llvm().ABISizeOfType(self._layout, of.ref))

    def stored_size(self, of: Type) -> int:
        """Without the padding that rounds a vector of three up to four."""
        return int(llvm().StoreSizeOfType(self._layout, of.ref))

    def member_offset(self, struct: Type, index: int) -> int:
        return int(llvm().OffsetOfElement(self._layout, struct.ref, index))

    def link(self, other: "Module") -> None:
        if llvm().LinkModules2(self.ref, other.ref):
            raise CompileError("LLVM cannot link the device library")

    def run(self, pipeline: str) -> None:
        options = llvm().CreatePassBuilderOptions()
        llvm().PassBuilderOptionsSetSLPVectorization(options, 1)
        if pipeline and (error := llvm().RunPasses(self.ref, pipeline.encode(), self._machine, options)):
            raise CompileError(f"LLVM rejects the pipeline: {llvm().GetErrorMessage(error).decode()}")

    def verify(self) -> None:
        message = ctypes.c_char_p()
        if llvm().VerifyModule(self.ref, _RETURN_STATUS, ctypes.byref(message)):
            raise CompileError(f"the IR is invalid: {_message(message)}")

    def bitcode(self) -> bytes:
        return _contents(llvm().WriteBitcodeToMemoryBuffer(self.ref))

    def text(self) -> str:
        return str(llvm().PrintModuleToString(self.ref).decode(errors="replace"))

    def ptx(self) -> str:
        buffer, message = ctypes.c_void_p(), ctypes.c_char_p()
        emit = llvm().TargetMachineEmitToMemoryBuffer
        if emit(self._machine, self.ref, 0, ctypes.byref(message), ctypes.byref(buffer)):
            raise CompileError(f"LLVM cannot write PTX: {_message(message)}")
        return _contents(buffer.value).decode()


class Builder:
    """Inserts instructions before a given one."""

    def __init__(self, module: Module, before: Value) -> None:
        self.module = module
        self.ref = llvm().CreateBuilderInContext(llvm().context)
        llvm().PositionBuilderBefore(self.ref, before.ref)

    @classmethod
    def after(cls, module: Module, instruction: Value) -> Self:
        """Phis stay together."""
        following = Value(llvm().GetNextInstruction(instruction.ref))
        while following.op == Op.PHI:
            following = Value(llvm().GetNextInstruction(following.ref))
        return cls(module, following)

    def binary(self, op: int, left: Value, right: Value) -> Value:
        return Value(llvm().BuildBinOp(self.ref, op, left.ref, right.ref, b""))

    def assume_at_most(self, left: Value, right: Value) -> None:
        """For signed integers."""
        holds = Value(llvm().BuildICmp(self.ref, _SIGNED_AT_MOST, left.ref, right.ref, b""))
        self.call("llvm.assume", Type.void(), [holds])

    def negate(self, value: Value) -> Value:
        return Value(llvm().BuildFNeg(self.ref, value.ref, b""))

    def call(self, name: str, result: Type, arguments: Sequence[Value]) -> Value:
        callee = self.module.declare(name, result, [argument.type for argument in arguments])
        refs = pointers([argument.ref for argument in arguments])
        return Value(llvm().BuildCall2(self.ref, callee.value_type.ref, callee.ref, refs, len(arguments), b""))

    def assembly(self, text: str, constraints: str, argument: Value) -> Value:
        """Inline PTX with no side effect, from one value to another of its type."""
        signature = argument.type.function_of([argument.type]).ref
        code = llvm().GetInlineAsm(
            signature, text.encode(), len(text), constraints.encode(), len(constraints), 0, 0, 0, 0
        )
        call = Value(llvm().BuildCall2(self.ref, signature, code, pointers([argument.ref]), 1, b""))
        call.add_attribute("nounwind")
        call.add_attribute("memory", 0)
        return call

    def load(self, of: Type, pointer: Value, alignment: int) -> Value:
        loaded = Value(llvm().BuildLoad2(self.ref, of.ref, pointer.ref, b""))
        llvm().SetAlignment(loaded.ref, alignment)
        return loaded

    def store(self, value: Value, pointer: Value, alignment: int) -> None:
        llvm().SetAlignment(llvm().BuildStore(self.ref, value.ref, pointer.ref), alignment)

    def advance(self, pointer: Value, bytes_: Value) -> Value:
        indices = pointers([bytes_.ref])
        return Value(llvm().BuildInBoundsGEP2(self.ref, Type.integer(8).ref, pointer.ref, indices, 1, b""))

    def resize(self, signed: Value, to: Type) -> Value:
        return Value(llvm().BuildIntCast2(self.ref, signed.ref, to.ref, 1, b""))

    def select(self, condition: Value, *sides: Value) -> Value:
        return Value(llvm().BuildSelect(self.ref, condition.ref, *(side.ref for side in sides), b""))

    def phi(self, of: Type) -> Value:
        return Value(llvm().BuildPhi(self.ref, of.ref, b""))

    def allocate(self, size: int, alignment: int) -> Value:
        local = Value(llvm().BuildAlloca(self.ref, Type.byte_array(size).ref, b""))
        llvm().SetAlignment(local.ref, alignment)
        return local

    def copy(self, destination: Value, source: Value, size: int, alignment: int) -> None:
        length = Value.constant(Type.integer(64), size)
        llvm().BuildMemCpy(self.ref, destination.ref, alignment, source.ref, alignment, length.ref)


def _message(message: ctypes.c_char_p) -> str:
    return " ".join((message.value or b"").decode(errors="replace").split())[:300]


def _contents(buffer: int | None) -> bytes:
    return ctypes.string_at(llvm().GetBufferStart(buffer), llvm().GetBufferSize(buffer))

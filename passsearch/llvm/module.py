"""LLVM modules for the NVPTX target: parsing, passes and code generation."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.errors import CompileError
from passsearch.llvm.c_api import llvm
from passsearch.llvm.types import SHARED_SPACE, Type
from passsearch.llvm.values import Linkage, Op, Value, chain

TRIPLE = b"nvptx64-nvidia-cuda"
_RETURN_STATUS = 2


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

    def add_shared(self, name: str, of: Type, alignment: int) -> Value:
        variable = Value(llvm().AddGlobalInAddressSpace(self.ref, of.ref, name.encode(), SHARED_SPACE))
        llvm().SetInitializer(variable.ref, Value.undefined(of).ref)
        llvm().SetAlignment(variable.ref, alignment)
        variable.set_linkage(Linkage.INTERNAL)
        return variable

    @property
    def shared_variables(self) -> list[Value]:
        return [variable for variable in self.variables if variable.type.address_space == SHARED_SPACE]

    @property
    def dynamic_shared_variables(self) -> list[Value]:
        return [variable for variable in self.shared_variables if variable.is_declaration]

    @property
    def shared_bytes(self) -> int:
        """Of the static arrays, each padded to the widest access."""
        return sum(-(-self.size_of(variable.value_type) // 16) * 16 for variable in self.shared_variables)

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

    def force_inlining(self, kernel: Value) -> None:
        """The next inliner to run then leaves only the kernel, and what recurses."""
        for function in (function for function in self.definitions if function != kernel):
            for holder in (function, *self.calls_to(function.name)):
                holder.remove_attribute("noinline")
            function.add_attribute("alwaysinline")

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


@dataclass(frozen=True)
class KernelIr:
    bitcode: bytes
    symbol: str
    target: Target

    def open(self) -> tuple[Module, Value]:
        module = Module(self.bitcode, self.target)
        kernel = module.function(self.symbol)
        assert kernel
        return module, kernel


def _message(message: ctypes.c_char_p) -> str:
    return " ".join((message.value or b"").decode(errors="replace").split())[:300]


def _contents(buffer: int | None) -> bytes:
    return ctypes.string_at(llvm().GetBufferStart(buffer), llvm().GetBufferSize(buffer))

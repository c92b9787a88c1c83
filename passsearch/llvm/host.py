"""Compiles a module for this x86-64 host."""

import ctypes

from passsearch.errors import CompileError
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.toolchain import find_llvm

_TRIPLE = b"x86_64-unknown-linux-gnu"
_LIGHT_OPTIMISATION, _STATIC, _LARGE_CODE_MODEL, _OBJECT_FILE = 1, 1, 6, 1


def host_object(module: Module) -> bytes:
    """An object file whose symbols may lie anywhere. The module is no longer one for NVPTX afterwards.

    x86-64 lays types out as NVPTX does, and takes all of NVPTX's address spaces for one.
    """
    native = ctypes.CDLL(str(find_llvm()))
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
        native[f"LLVMInitializeX86{part}"]()
    target, buffer, message = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p()
    llvm().GetTargetFromTriple(_TRIPLE, ctypes.byref(target), ctypes.byref(message))
    cpu, features = llvm().GetHostCPUName(), llvm().GetHostCPUFeatures()
    machine = llvm().CreateTargetMachine(
        target, _TRIPLE, cpu, features, _LIGHT_OPTIMISATION, _STATIC, _LARGE_CODE_MODEL
    )
    llvm().SetTarget(module.ref, _TRIPLE)
    llvm().SetModuleDataLayout(module.ref, llvm().CreateTargetDataLayout(machine))
    if llvm().TargetMachineEmitToMemoryBuffer(
        machine, module.ref, _OBJECT_FILE, ctypes.byref(message), ctypes.byref(buffer)
    ):
        raise CompileError(f"LLVM cannot write host code: {(message.value or b'').decode(errors='replace')}")
    return ctypes.string_at(llvm().GetBufferStart(buffer), llvm().GetBufferSize(buffer))

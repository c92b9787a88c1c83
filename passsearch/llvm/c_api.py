"""Loads libLLVM and declares the functions that passsearch calls."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from passsearch.errors import PassSearchError
from passsearch.toolchain import find_llvm

_TYPES: dict[str, Any] = {
    "v": None,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "l": ctypes.c_longlong,
    "z": ctypes.c_size_t,
    "d": ctypes.c_double,
}

# llvm::cl::ResetAllOptionOccurrences(), which the C API lacks.
_RESET_OPTIONS = "_ZN4llvm2cl25ResetAllOptionOccurrencesEv"

# Functions by signature: the result's type, then the parameters'.
_SIGNATURES = {
    "v": "InitializeNVPTXTargetInfo InitializeNVPTXTarget InitializeNVPTXTargetMC InitializeNVPTXAsmPrinter",
    "p": "ContextCreate CreatePassBuilderOptions",
    "s": "GetHostCPUName GetHostCPUFeatures",
    "pp": """
        GetFirstFunction GetNextFunction GetFirstGlobal GetNextGlobal GetFirstBasicBlock GetNextBasicBlock
        GetFirstInstruction GetNextInstruction GetInstructionParent GetCalledValue GetFirstUse
        GetNextUse GetUser TypeOf GlobalGetValueType GetElementType GetGEPSourceElementType GetBufferStart
        WriteBitcodeToMemoryBuffer CreateBuilderInContext CreateTargetDataLayout GetModuleDataLayout
        VoidTypeInContext ValueAsMetadata GetAllocatedType
        GetInitializer BuildRetVoid GetBasicBlockTerminator GetBasicBlockParent GetUndef GetPoison InstructionClone
        BasicBlockAsValue ConstNull GetInsertBlock GetIndices""",
    "sp": "PrintModuleToString PrintTypeToString PrintValueToString GetErrorMessage",
    "ip": """
        GetValueKind GetInstructionOpcode GetConstOpcode GetNumOperands GetTypeKind IsDeclaration IsGlobalConstant
        IsExternallyInitialized GetLinkage GetVolatile GetOrdering GetNSW StripModuleDebugInfo
        GetICmpPredicate GetIsDisjoint GetNUW GetNNeg GetAtomicRMWBinOp""",
    "up": """
        CountParams GetNumArgOperands GetIntTypeWidth CountStructElementTypes GetPointerAddressSpace GetVectorSize
        GetFastMathFlags GetIntrinsicID GetDebugLocLine GetNumSuccessors GetAlignment GetAtomicSyncScopeID
        GetNumIndices""",
    "lp": "ConstIntGetSExtValue GetEnumAttributeValue",
    "zp": "GetBufferSize GetArrayLength2",
    "vp": """
        InstructionEraseFromParent InstructionRemoveFromParent DeleteFunction DeleteGlobal
        RemoveBasicBlockFromParent""",
    "vpp": """
        ReplaceAllUsesWith PositionBuilderBefore PositionBuilderAtEnd AppendExistingBasicBlock SetInitializer
        SetComdat SetModuleDataLayout InsertIntoBuilder MoveBasicBlockBefore MetadataReplaceAllUsesWith""",
    "vpu": """
        SetLinkage SetVisibility SetFunctionCallConv SetAlignment SetFastMathFlags
        PassBuilderOptionsSetSLPVectorization SetNSW SetNUW""",
    "vps": "SetTarget",
    "ppu": """
        GetOperand GetParam StructGetTypeAtIndex IntTypeInContext PointerTypeInContext GetSuccessor GetIncomingBlock
        GetSwitchCaseValue VectorType GetMetadata""",
    "ppp": "MetadataAsValue GetDebugLocFilename ConstIntToPtr BuildBr",
    "ppz": "ArrayType2",
    "pps": "GetNamedFunction",
    "ppps": "BuildAlloca BuildFNeg BuildFreeze AppendBasicBlockInContext BuildPhi",
    "ipp": "LinkModules2",
    "zpp": "ABISizeOfType StoreSizeOfType",
    "zppu": "OffsetOfElement",
    "spp": "GetValueName2 GetInlineAsmAsmString GetInlineAsmConstraintString",
    "vpsz": "SetValueName2",
    "vpup": "SetOperand SetSuccessor SetMetadata AddAttributeAtIndex AddCallSiteAttribute",
    "vpuu": "RemoveEnumAttributeAtIndex RemoveCallSiteEnumAttribute",
    "vpusu": "RemoveStringAttributeAtIndex",
    "ppusu": "GetStringAttributeAtIndex",
    "ppuu": "GetEnumAttributeAtIndex GetCallSiteEnumAttribute",
    "ppuz": "CreateEnumAttribute",
    "ppup": "CreateTypeAttribute",
    "ppsusu": "CreateStringAttribute",
    "usz": "GetEnumAttributeKindForName",
    "upsu": "GetMDKindIDInContext",
    "upsz": "GetSyncScopeID",
    "ppsz": "MDStringInContext2",
    "pppz": "MDNodeInContext2 TemporaryMDNode",
    "ppzi": "ConstInt",
    "pppui": "FunctionType",
    "ppsp": "AddFunction",
    "ppupps": "BuildBinOp BuildICmp BuildCast",
    "pppps": "BuildLoad2 BuildExtractElement",
    "pppppus": "BuildCall2 BuildInBoundsGEP2 BuildGEP2",
    "pppp": "BuildStore",
    "ppppps": "BuildSelect BuildInsertElement",
    "ppppp": "BuildCondBr",
    "ppppis": "BuildIntCast2",
    "ppuppuu": "BuildAtomicRMWSyncScope",
    "pppsu": "AddGlobalInAddressSpace",
    "vpppu": "AddIncoming",
    "pppupup": "BuildMemCpy",
    "pszs": "CreateMemoryBufferWithMemoryRangeCopy",
    "ipppp": "ParseIRInContext",
    "ipip": "VerifyModule",
    "ispp": "GetTargetFromTriple",
    "ppsssiii": "CreateTargetMachine",
    "ppspp": "RunPasses",
    "ippipp": "TargetMachineEmitToMemoryBuffer",
    "vips": "ParseCommandLineOptions",
    "vppp": "GetVersion",
    "ppd": "ConstReal",
    "dpp": "ConstRealGetDouble",
    "ppszsziiii": "GetInlineAsm",
}


class Library:
    """`library.GetOperand` is the C function LLVMGetOperand."""

    def __init__(self) -> None:
        path = find_llvm()
        try:
            # Most calls are shorter than releasing Python's lock would be.
            native = ctypes.PyDLL(str(path))
            for signature, names in _SIGNATURES.items():
                for name in names.split():
                    function = native[f"LLVM{name}"]
                    function.restype, *function.argtypes = (_TYPES[code] for code in signature)
                    setattr(self, name, function)
            self._reset_options = native[_RESET_OPTIONS]
        except (OSError, AttributeError) as error:
            raise PassSearchError(
                f"{path} does not load, or lacks the NVPTX target ({error}). "
                "Run `passsearch doctor --install` and set PASSSEARCH_LLVM to the folder it names."
            ) from error
        for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
            getattr(self, f"InitializeNVPTX{part}")()
        self.context: int = self.ContextCreate()

    def start_afresh(self) -> None:
        """The old context is not freed, since the back end keeps notes by a module's address."""
        self._reset_options()
        self.context = self.ContextCreate()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"LLVM{name} has no signature")


@cache
def llvm() -> Library:
    return Library()


def llvm_version() -> str:
    parts = [ctypes.c_uint() for _ in range(3)]
    llvm().GetVersion(*map(ctypes.byref, parts))
    return ".".join(str(part.value) for part in parts)


def set_options(options: Sequence[str]) -> None:
    """LLVM's options are global, and stay set until the library starts afresh."""
    words = [b"passsearch", *(option.encode() for option in options)]
    llvm().ParseCommandLineOptions(len(words), (ctypes.c_char_p * len(words))(*words), b"")


def pointers(references: Sequence[int | None]) -> Any:
    return (ctypes.c_void_p * len(references))(*references)

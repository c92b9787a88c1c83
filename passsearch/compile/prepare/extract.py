"""Cuts one kernel out of a unit's bitcode, and puts it in the form that recipes start from."""

from collections.abc import Sequence
from dataclasses import dataclass

from passsearch.analysis.dependent_launches import is_wait
from passsearch.compile.prepare.builtins import define_builtins, fold_reflection, lower_division
from passsearch.compile.prepare.math_calls import share_math_calls
from passsearch.compile.prepare.meetings import keep_assembly_in_place, keep_in_place
from passsearch.compile.prepare.object_arrays import expand_object_arrays
from passsearch.errors import DeclinedError
from passsearch.formats.capture import Arithmetic
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module, Target
from passsearch.llvm.types import CONSTANT_SPACE, GLOBAL_SPACE, Type, TypeKind
from passsearch.llvm.values import Kind, Linkage, Op, Value
from passsearch.nvidia.ptx import Parameter

_KERNEL_CONVENTION = 71
_GRID_CONSTANT = "nvvm.grid_constant"
_TIDY = "function(sroa,early-cse,simplifycfg)"
_PRUNE = "function(dce,sroa,early-cse)"
_BOUNDS = (
    "nvvm.maxntid",
    "nvvm.reqntid",
    "nvvm.minctasm",
    "nvvm.maxnreg",
    "nvvm.cluster_dim",
    "nvvm.maxclusterrank",
)


@dataclass(frozen=True)
class KernelSource:
    """A kernel's unit as LLVM sees it, with what the vendor's PTX says about it."""

    bitcode: bytes
    libdevice: bytes | None
    symbol: str
    target: Target
    arithmetic: Arithmetic
    parameters: tuple[Parameter, ...]
    unit_variables: frozenset[str]
    # To derive its entries again. It copied a struct parameter whose address only dead code holds, which hides it from
    # every fact. It also copied grid constants, and let LLVM copy barriers and read ahead of a wait.
    as_format_1: bool = False


def find_kernel(module: Module, source: KernelSource) -> Value:
    kernel = module.function(source.symbol)
    if kernel is None or kernel.is_declaration or len(kernel.parameters) != len(source.parameters):
        raise DeclinedError("the captured IR does not hold this kernel")
    return kernel


def extract(module: Module, source: KernelSource) -> Value:
    """Leaves the kernel alone in the module: callees inlined, builtins defined, structs passed `byval`."""
    llvm().StripModuleDebugInfo(module.ref)
    kernel = find_kernel(module, source)
    for variable in module.variables:
        _detach(variable, source.unit_variables)
    if source.as_format_1:
        _remove_from_parameters(kernel, _GRID_CONSTANT)
    kernel = _with_byval_structs(module, kernel, source.parameters)
    _keep_only(module, kernel)
    expand_object_arrays(module)
    if not source.as_format_1:
        keep_in_place(module)
        _keep_loads_behind_waits(module)
    # Modes of shuffles and matrix loads must be constants before they are mapped.
    module.run(_TIDY)
    define_builtins(module, source.libdevice, source.arithmetic)
    _keep_only(module, kernel)
    fold_reflection(module, source.arithmetic)
    for function in module.definitions:
        _set_attributes(function, function == kernel, source.arithmetic)
    if not source.as_format_1:
        keep_assembly_in_place(module)
    module.run(_TIDY)
    share_math_calls(module)
    module.run(f"always-inline,globaldce,{_TIDY}")
    if not source.as_format_1 and _changed_structs(kernel):
        module.run(f"{_PRUNE},{_PRUNE}")
    copy_changed_structs(module, kernel, source.parameters)
    lower_division(module, source.arithmetic)
    keep_assembly_in_place(module)
    module.run(f"always-inline,{_TIDY},globaldce")
    module.verify()
    return kernel


def _detach(variable: Value, unit_variables: frozenset[str]) -> None:
    """The host and other kernels change a variable, so the variant must use the unit's and assume nothing."""
    if variable.name.startswith("llvm."):
        llvm().DeleteGlobal(variable.ref)
    elif variable.type.address_space in (GLOBAL_SPACE, CONSTANT_SPACE) and not variable.is_declaration:
        if not llvm().IsGlobalConstant(variable.ref) or llvm().IsExternallyInitialized(variable.ref):
            llvm().SetInitializer(variable.ref, None)
            variable.set_linkage(Linkage.EXTERNAL)
        elif variable.name in unit_variables:
            variable.set_linkage(Linkage.AVAILABLE_EXTERNALLY)


def _keep_only(module: Module, kernel: Value) -> None:
    for symbol in (*module.functions, *module.variables):
        if not symbol.is_declaration and llvm().GetLinkage(symbol.ref) != Linkage.AVAILABLE_EXTERNALLY:
            symbol.set_linkage(Linkage.EXTERNAL if symbol == kernel else Linkage.INTERNAL)
    module.run("globaldce")


def _keep_loads_behind_waits(module: Module) -> None:
    """The kernel before may still write an array that `__restrict__` would let LLVM take for constant."""
    if any(map(is_wait, module.instructions)):
        for function in module.definitions:
            _remove_from_parameters(function, "noalias")


def _remove_from_parameters(function: Value, attribute: str) -> None:
    for index in range(len(function.parameters)):
        function.remove_attribute(attribute, index + 1)


def _set_attributes(function: Value, is_kernel: bool, arithmetic: Arithmetic) -> None:
    # Launch bounds are set on the PTX, for both routes alike.
    for name in ("optnone", "target-features", "target-cpu", *_BOUNDS):
        function.remove_attribute(name)
    function.add_attribute("convergent")
    function.add_attribute("denormal-fp-math-f32", "preserve-sign" if arithmetic.flush_denormals else "ieee")
    if not is_kernel and not function.has_attribute("noinline"):
        function.add_attribute("alwaysinline")


def _with_byval_structs(module: Module, old: Value, layout: Sequence[Parameter]) -> Value:
    """nvcc passes a struct as a value and stores it. LLVM's back end wants a pointer to the parameter."""
    structs = [index for index, value in enumerate(old.parameters) if value.type.kind == TypeKind.STRUCT]
    if not structs:
        return old
    name = old.name
    old.rename("")
    types = [Type.pointer() if index in structs else value.type for index, value in enumerate(old.parameters)]
    kernel = module.declare(name, Type.void(), types)
    llvm().SetFunctionCallConv(kernel.ref, _KERNEL_CONVENTION)
    kernel.take_blocks_of(old)
    for index, (before, after) in enumerate(zip(old.parameters, kernel.parameters, strict=True)):
        if layout[index].is_aggregate and after.type.kind == TypeKind.POINTER:
            kernel.add_attribute("byval", Type.byte_array(layout[index].size), index + 1)
            kernel.add_attribute("align", layout[index].alignment, index + 1)
        if old.has_attribute("noalias", index + 1):
            kernel.add_attribute("noalias", index=index + 1)
        if old.has_attribute(_GRID_CONSTANT, index + 1):
            kernel.add_attribute(_GRID_CONSTANT, "", index + 1)
        if index not in structs:
            before.replace_with(after)
            continue
        for store in before.users:
            if store.op != Op.STORE or store.operand(1).op != Op.ALLOCA:
                raise DeclinedError("a struct parameter is used in a way that is not known")
            local = store.operand(1)
            store.erase()
            local.erase(after)
    old.replace_with(kernel)
    llvm().DeleteFunction(old.ref)
    return kernel


def copy_changed_structs(module: Module, kernel: Value, layout: Sequence[Parameter]) -> None:
    """Afterwards a struct parameter is only read, so a load from it yields what the host passed."""
    for index, parameter in _changed_structs(kernel):
        builder = Builder(module, kernel.instructions[0])
        local = builder.allocate(layout[index].size, layout[index].alignment)
        parameter.replace_with(local)
        builder.copy(local, parameter, layout[index].size, layout[index].alignment)


def _changed_structs(kernel: Value) -> list[tuple[int, Value]]:
    """A `__grid_constant__` one never is, and hardware may need its own address, as for a tensor map."""
    parameters = ((n, p) for n, p in enumerate(kernel.parameters) if not kernel.has_attribute(_GRID_CONSTANT, n + 1))
    return [(n, value) for n, value in parameters if kernel.has_attribute("byval", n + 1) and not _is_only_read(value)]


def _is_only_read(pointer: Value) -> bool:
    pending, seen = [pointer], {pointer}
    while pending:
        current = pending.pop()
        for user in current.users:
            if user.op in (Op.GEP, Op.PHI, Op.SELECT):
                pending += [] if user in seen else [user]
                seen.add(user)
            elif user.op != Op.LOAD and not (user.called_name.startswith("llvm.memcpy") and user.operand(0) != current):
                return False
    return True


def has_indirect_calls(module: Module) -> bool:
    calls = (instruction for instruction in module.instructions if instruction.op == Op.CALL)
    return any(call.callee.kind not in (Kind.FUNCTION, Kind.ASSEMBLY) for call in calls)

"""Rewrites a kernel's IR for the host and compiles it. It runs in the sandbox, with libLLVM.

The result is an object file, which any llvmlite can link, whatever the age of its own LLVM. No optimiser runs
here, so the code that is checked is the code that the recipe made.
"""

from dataclasses import dataclass
from pathlib import Path

from passsearch.compile.prepare.extract import copy_changed_structs
from passsearch.emulate.arithmetic import define_arithmetic, is_approximate
from passsearch.emulate.assembly import UnknownAssemblyError, define_assembly
from passsearch.emulate.bodies import Bodies, Body
from passsearch.emulate.floats import match_gpu_floats
from passsearch.emulate.instrument import instrument
from passsearch.emulate.layout import ARGUMENTS_BASE, SHARED_BASE, STACK_BYTES, STACKS_BASE, Stop
from passsearch.emulate.program import Extent, HostProgram, Variable
from passsearch.emulate.threads import define_thread_intrinsic, needs_fibers
from passsearch.errors import DeclinedError
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.host import host_object
from passsearch.llvm.module import Module, Target
from passsearch.llvm.types import CONSTANT_SPACE, Type
from passsearch.llvm.values import Linkage, Op, Value
from passsearch.nvidia.ptx import Parameter

_NVVM = "llvm.nvvm."
_STOPS = {"llvm.trap": Stop.TRAP, "llvm.debugtrap": Stop.TRAP, "__assertfail": Stop.ASSERTION}
_ENTRY_POINTS = ("emulate.loop", "emulate.schedule")
_C_CONVENTION = 0
_LEAST_ALIGNMENT = 16


@dataclass(frozen=True)
class DeviceIr:
    """A prepared or optimised kernel, as bitcode or text."""

    code: bytes
    symbol: str
    target: Target
    parameters: tuple[Parameter, ...]
    flushes_denormals: bool
    # Tables that the IR may leave to its unit, and that no recording holds.
    literals: dict[str, bytes]


def translate(ir: DeviceIr, traces: bool) -> HostProgram:
    """Raises DeclinedError with the names of what the CPU cannot run."""
    module = Module(ir.code, ir.target)
    kernel = module.function(ir.symbol)
    assert kernel
    copy_changed_structs(module, kernel, ir.parameters)
    arguments, entry = _entry(kernel, ir.parameters)
    bodies = Bodies(module, "body")
    if traces:
        # Lanes meet again by their place in one function.
        module.force_inlining(kernel)
        module.run("always-inline,globaldce")
    segments = instrument(module, bodies) if traces else ()
    match_gpu_floats(module, bodies, ir.flushes_denormals)
    unknown = _replace_assembly(module)
    called = [f.name for f in module.functions if f.is_declaration and f.users]
    uses_fibers = traces or any(needs_fibers(name.removeprefix(_NVVM)) for name in called if name.startswith(_NVVM))
    uses_fibers = _take_turns(module, uses_fibers)
    approximations = tuple(name.removeprefix(_NVVM) for name in called if _is_stand_in(name))
    unknown += [name for name in called if not _replace_calls(module, bodies, name, approximations)]
    if unknown:
        raise DeclinedError(f"the CPU executor cannot run {_listed(unknown)}")
    shared_arrays, dynamic_offset = _place_shared_arrays(module)
    _define_literals(module, ir.literals)
    variables = _bind_variables(module)
    bodies.link(_runtime() + entry)
    for function in module.definitions:
        is_entry = function.name == _ENTRY_POINTS[uses_fibers]
        function.set_linkage(Linkage.EXTERNAL if is_entry else Linkage.INTERNAL)
    module.run("always-inline,globaldce")
    module.verify()
    code = host_object(module)
    return HostProgram(code, arguments, variables, shared_arrays, dynamic_offset, uses_fibers, approximations, segments)


def _listed(unknown: list[str]) -> str:
    names = dict.fromkeys("tensor cores" if "mma." in name else name for name in unknown)
    return ", ".join(list(names)[:8])


def _runtime() -> str:
    return f"""{(Path(__file__).parent / "runtime.ll").read_text()}
@emulate.stacks = internal constant ptr inttoptr (i64 {STACKS_BASE} to ptr)
@emulate.stack_bytes = internal constant i32 {STACK_BYTES}
@emulate.deadlock = internal constant i32 {Stop.DEADLOCK}
"""


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _entry(kernel: Value, layout: tuple[Parameter, ...]) -> tuple[tuple[Extent, ...], str]:
    """Where the arguments lie, and a function that passes them to the kernel."""
    extents, passed, body, end = [], [], Body(Type.void(), []), 0
    for index, (parameter, value) in enumerate(zip(layout, kernel.parameters, strict=True), 1):
        extents.append(Extent(_aligned(end, max(parameter.alignment, _LEAST_ALIGNMENT)), parameter.size))
        end = sum(extents[-1])
        place = f"inttoptr (i64 {ARGUMENTS_BASE + extents[-1].offset} to ptr)"
        is_struct = kernel.has_attribute("byval", index)
        passed.append(f"{value.type} {place if is_struct else body.let(f'load {value.type}, ptr {place}')}")
        # The kernel only reads its structs, so all threads can share one copy.
        for name in ("byval", "signext", "zeroext"):
            kernel.remove_attribute(name, index)
    llvm().SetFunctionCallConv(kernel.ref, _C_CONVENTION)
    kernel.rename("emulate.kernel")
    return tuple(extents), "\n".join([
        f"declare void @emulate.kernel({', '.join(str(value.type) for value in kernel.parameters)})",
        "define internal void @emulate.enter() alwaysinline {",
        *body.lines,
        f"call void @emulate.kernel({', '.join(passed)})",
        "ret void }",
    ])  # fmt: skip


def _replace_assembly(module: Module) -> list[str]:
    """Returns what is not known. The bodies are linked at once, since they call intrinsics themselves."""
    bodies, unknown = Bodies(module, "assembly"), []
    for call in module.instructions:
        if (text := call.assembly) is not None:
            try:
                define_assembly(text, call.assembly_constraints, body := Body.like(call))
                bodies.replace(call, call.arguments, body)
            except UnknownAssemblyError as error:
                unknown.append(f"inline PTX ({error})")
    bodies.link()
    return unknown


def _take_turns(module: Module, uses_fibers: bool) -> bool:
    """Threads may poll volatile memory, or count on a warp's lock step. Returns whether they need fibers."""
    instructions = module.instructions
    polls = [i for i in instructions if i.op in (Op.LOAD, Op.STORE) and not i.is_plain_access]
    if not (uses_fibers or polls):
        return False
    for access in polls + [i for i in instructions if i.op in (Op.ATOMICRMW, Op.CMPXCHG)]:
        Builder(module, access).call("emulate.pause", Type.void(), [])
    return True


def _is_stand_in(name: str) -> bool:
    # libdevice's fast tanh is LLVM's, which the back end makes tanh.approx.
    return name.startswith("llvm.tanh.") or (name.startswith(_NVVM) and is_approximate(name))


def _replace_calls(module: Module, bodies: Bodies, name: str, approximations: tuple[str, ...]) -> bool:
    """Returns whether the host can run this function."""
    short, calls = name.removeprefix(_NVVM), module.calls_to(name)
    if not calls:
        return False
    body = Body.like(calls[0])
    if short in approximations:
        body.do(f"store i8 1, ptr getelementptr (i8, ptr @emulate.approximated, i32 {approximations.index(short)})")
    if name in _STOPS:
        body.do(f"call void @_exit(i32 {_STOPS[name]})")
        body.gives()
    elif name == "vprintf":
        body.gives(body.let("call i32 @emulate.count_conversions(ptr %0)"))
    elif name.startswith("llvm.tanh."):
        body.gives(body.intrinsic("tanh", body.result, "%0"))
    elif not name.startswith(_NVVM):
        return name.startswith(("llvm.", "emulate.")) and not name.endswith("counter")
    elif not (define_thread_intrinsic(short, body) or define_arithmetic(short, body)):
        return False
    for call in calls:
        bodies.replace(call, call.arguments, body)
    return True


def _place_shared_arrays(module: Module) -> tuple[dict[str, Extent], int]:
    """Returns the static arrays, and where dynamic shared memory begins."""
    shared = module.shared_variables
    arrays, end = {}, 0
    for variable in sorted(shared, key=lambda variable: variable.is_declaration):
        size = module.size_of(variable.value_type)
        if variable.is_declaration:
            alignments = (other.alignment for other in shared if other.is_declaration)
            offset = end = _aligned(end, max(_LEAST_ALIGNMENT, *alignments))
        else:
            offset = _aligned(end, variable.alignment or _LEAST_ALIGNMENT)
            arrays[variable.name], end = Extent(offset, size), offset + size
        address = Value.constant(Type.integer(64), SHARED_BASE + offset)
        variable.replace_with(Value(llvm().ConstIntToPtr(address.ref, variable.type.ref)))
    return arrays, end


def _define_literals(module: Module, literals: dict[str, bytes]) -> None:
    definitions = []
    for variable in (v for v in module.variables if v.is_declaration and v.name in literals):
        contents, space = literals[variable.name], variable.type.address_space
        value = f"[{len(contents)} x i8] [{', '.join(f'i8 {byte}' for byte in contents)}]"
        definitions.append(f'@"{variable.name}" = addrspace({space}) constant {value}, align {_LEAST_ALIGNMENT}')
    module.link(Module("\n".join(definitions).encode(), module.target))


def _bind_variables(module: Module) -> tuple[Variable, ...]:
    variables: list[Variable] = []
    for variable in module.variables:
        if not variable.is_declaration:
            variable.set_linkage(Linkage.INTERNAL)
        elif variable.users:
            symbol = f"emulate.variable.{len(variables)}"
            variables.append(Variable(variable.name, symbol, variable.type.address_space == CONSTANT_SPACE))
            variable.rename(symbol)
    return tuple(variables)

"""Which axes of a kernel's block can change size with no change in meaning."""

from passsearch.analysis.dependent_launches import may_change_blocks
from passsearch.analysis.effects import GEOMETRY, Effect, all_effects
from passsearch.analysis.ranges import REGISTER
from passsearch.formats.named import AXES
from passsearch.llvm.module import Module
from passsearch.llvm.values import Op, Value

_WIDENING = (Op.ZEXT, Op.SEXT)


def free_axes(module: Module) -> str:
    """Axes whose indices enter only as `blockIdx * blockDim + threadIdx` and `gridDim * blockDim`.

    An axis that the kernel never reads is not free: its threads repeat one another's work, and moving
    them to other blocks would change how they race.
    """
    if module.shared_variables:
        return ""
    effects = all_effects(module.instructions)
    if effects & ~(Effect.READS | Effect.WRITES | Effect.SEQUENCING):
        return ""
    if Effect.SEQUENCING in effects and not may_change_blocks(module):
        return ""
    return "".join(axis for axis in AXES if _is_free(module, axis))


def _is_free(module: Module, axis: str) -> bool:
    def register(value: Value) -> str:
        while value.op in _WIDENING:
            value = value.operand(0)
        name = value.called_name
        return name.removeprefix(REGISTER)[:-2] if name.startswith(REGISTER) and name.endswith(f".{axis}") else ""

    def is_product(value: Value, factor: str) -> bool:
        return value.op == Op.MUL and set(map(register, value.operands)) == {factor, "ntid"}

    def is_index(value: Value) -> bool:
        if value.op != Op.ADD:
            return False
        first, second = value.operands
        return any(register(a) == "tid" and is_product(b, "ctaid") for a, b in ((first, second), (second, first)))

    def is_harmless(user: Value) -> bool:
        if user.op in _WIDENING:
            return all(map(is_harmless, user.users))
        if is_product(user, "ctaid"):
            return all(map(is_index, user.users))
        return is_index(user) or is_product(user, "nctaid")

    reads = [call for name in GEOMETRY if name.endswith(axis) for call in module.calls_to(name)]
    uses = [user for call in reads for user in call.users]
    return any(register(call) == "tid" and call.users for call in reads) and all(map(is_harmless, uses))

"""A functor is a struct with pointers that a kernel reads from a `__constant__` variable, in place of an argument."""

from typing import NamedTuple

from passsearch.analysis.arguments import AS_ARGUMENT, fixed_loads
from passsearch.formats.guard import MAX_FUNCTOR_BYTES
from passsearch.llvm.module import Module
from passsearch.llvm.types import CONSTANT_SPACE, TypeKind
from passsearch.llvm.values import Value, metadata


class Functor(NamedTuple):
    variable: Value
    # The loads of its pointers and integers, with their offsets.
    members: dict[Value, int]

    def places(self, module: Module) -> set[tuple[int, int]]:
        """Each member's offset and size."""
        return {(place, module.size_of(load.type)) for load, place in self.members.items()}


def expose_functor(module: Module, kernel: Value) -> Functor | None:
    """From here on, its members count as those of one more argument. Of several such variables it takes the largest."""
    blocks = set(kernel.blocks)
    variables = (v for v in module.variables if v.is_declaration and v.type.address_space == CONSTANT_SPACE)
    for variable in sorted(variables, key=lambda variable: -module.size_of(variable.value_type)):
        loads = ((load, place) for load, place in fixed_loads(module, variable) if load.block in blocks)
        members = {load: place for load, place in loads if _is_member(module, load, place)}
        if any(load.type.kind == TypeKind.POINTER for load in members):
            for load in members:
                load.set_metadata(AS_ARGUMENT, metadata([]))
            return Functor(variable, members)
    return None


def _is_member(module: Module, load: Value, place: int) -> bool:
    """No float is: a replay perturbs those in the variable alone, and would then check only the fallback."""
    if load.type.kind not in (TypeKind.POINTER, TypeKind.INTEGER) or not load.is_plain_access:
        return False
    size = module.size_of(load.type)
    return size in (1, 2, 4, 8) and size <= load.alignment and not place % size and 0 <= place < MAX_FUNCTOR_BYTES

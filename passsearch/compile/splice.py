"""Turns a kernel's PTX into a fragment that can stand in the unit beside the original."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError
from passsearch.formats.recipe import Recipe
from passsearch.nvidia.identity import code_hash
from passsearch.nvidia.names import VARIANT_MARK, variant_symbol
from passsearch.nvidia.ptx import PtxModule, Symbol, rename
from passsearch.transforms.registry import applicable_steps, launch_maps, launched_block
from passsearch.transforms.transform import Entry

# Signs that blocks may wait for one another, and so count on being resident together.
WAITING = re.compile(r"\b(?:membar|fence|nanosleep|atom)\.|\bld\.(?:volatile|acquire|relaxed)(?!\.shared)")
_DIRECTIVE = re.compile(r"\.(\w+)([\d\s,]*)")
_PRAGMA = re.compile(r'\.pragma\s*"[^"]*"\s*;')
_LINKAGE = re.compile(r"^(?:\.(?:visible|weak|common)\s+)?")


@dataclass(frozen=True)
class Fragment:
    """A variant's entry and private symbols. Everything else that it names is the unit's."""

    symbol: str
    items: tuple[Symbol, ...]

    @property
    def text(self) -> str:
        return "\n".join(item.text for item in self.items) + "\n"

    @property
    def references(self) -> list[str]:
        return [name for item in self.items for name in item.references]

    def in_unit(self, unit: PtxModule) -> PtxModule:
        """With only what it needs of the unit."""
        return PtxModule(unit.subset(self.references) + self.text)

    def has_dynamic_array(self, unit: PtxModule) -> bool:
        names = (name for item in self.items for name in item.operands)
        reached = (*self.items, *unit.reached(names, exactly=True))
        return any(symbol.kind == "shared" and not symbol.is_definition for symbol in reached)

    def hash(self, unit: PtxModule, is_blind: bool = False) -> str:
        return code_hash(self.in_unit(unit).reached([self.symbol]), is_blind=is_blind)


def vendor_fragment(unit: PtxModule, mangled: str, recipe: Recipe) -> Fragment:
    """A copy of the entry alone: it shares the original's helpers."""
    original = unit.symbols[mangled]
    symbol = variant_symbol(mangled, recipe.key)
    entry = replace(original, name=symbol, text=rename(original.text, {mangled: symbol}))
    return Fragment(symbol, (entry,))


def llvm_fragment(unit: PtxModule, mangled: str, recipe: Recipe, ptx: str, position: int) -> Fragment:
    """`position` tells this kernel from the unit's others, whose variants may clone the same helpers."""
    compiled, original = PtxModule(ptx), unit.symbols[mangled]
    if mangled not in compiled.symbols:
        raise DeclinedError("the variant's PTX does not hold the kernel")
    if [(p.size, p.alignment) for p in compiled.symbols[mangled].parameters] != [
        (p.size, p.alignment) for p in original.parameters
    ]:
        raise DeclinedError("LLVM lays out the kernel's parameters differently from the plain compiler")
    reached = {symbol.name: symbol for symbol in compiled.reached([mangled])}
    symbol = variant_symbol(mangled, recipe.key)
    names = {name: f"{name}{VARIANT_MARK}{position}_{recipe.key}" for name, s in reached.items() if s.is_definition}
    names[mangled] = symbol
    items = []
    for item in compiled.items:
        if item.name not in reached or (item.name not in names and _binds(item, unit)):
            continue
        items.append(replace(item, name=names.get(item.name, item.name), text=rename(item.text, names)))
    return Fragment(symbol, tuple(items))


def _binds(declared: Symbol, unit: PtxModule) -> bool:
    """Whether the unit has this external symbol. A private copy of a variable would be silently wrong."""
    existing = unit.symbols.get(declared.name)
    fits = existing and existing.kind == declared.kind and declared.size in (0, existing.size)
    if declared.kind in ("global", "const") and not fits:
        raise DeclinedError(f"the unit's PTX has no variable {declared.name} of equal size and space")
    return existing is not None


def finished(
    fragment: Fragment,
    unit: UnitCode,
    original: Symbol,
    recipe: Recipe,
    allows_register_bounds: bool,
    vendor_code: Sequence[Symbol] = (),
) -> Fragment:
    """Gives the entry the original's linkage and directives, and lets the recipe's steps edit it."""
    symbol = next(item for item in fragment.items if item.name == fragment.symbol and item.is_definition)
    signature, _, body = symbol.split_entry()
    written = _PRAGMA.sub("", original.split_entry()[1])
    directives = {name: values.strip() for name, values in _DIRECTIVE.findall(written)}
    if launch_maps(recipe) and not directives.keys().isdisjoint({"reqntid", "reqnctapercluster", "explicitcluster"}):
        raise DeclinedError("the kernel fixes its own block or cluster shape")
    entry = Entry(
        directives,
        body,
        launched_block(recipe),
        allows_register_bounds,
        vendor_code,
        given_block=recipe.block,
        is_relocatable=unit.relocatable,
        has_dynamic_array=lambda: fragment.has_dynamic_array(unit.ptx),
    )
    for step in applicable_steps(recipe):
        step.edit(entry)
    linkage = _LINKAGE.match(original.text)
    signature = _LINKAGE.sub(linkage[0] if linkage else "", signature, count=1)
    lines = (f".{name} {values}".strip() for name, values in entry.directives.items())
    edited = replace(symbol, text="\n".join((signature, *lines, entry.body)))
    return replace(fragment, items=tuple(edited if item is symbol else item for item in fragment.items))

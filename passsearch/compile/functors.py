"""Lets a variant check on the device that a functor is the one that its guard saw, and else do as the original."""

from dataclasses import replace

from passsearch.compile.splice import Fragment
from passsearch.errors import DeclinedError
from passsearch.guard.functor import SeesFunctor
from passsearch.nvidia.names import stable_name
from passsearch.nvidia.ptx import PtxModule, rename


def functor_variable(unit: PtxModule, mangled: str, functor: SeesFunctor) -> str:
    named = [s for s in unit.reached([mangled]) if s.kind == "const" and stable_name(s.name) == functor.variable]
    if len(named) != 1 or not named[0].is_definition:
        raise DeclinedError(f"the unit does not define {functor.variable}, so its guard would see no copy to it")
    if functor.parameter != len(unit.symbols[mangled].parameters) or functor.size > named[0].size:
        raise DeclinedError("its guard's functor does not fit the kernel")
    return named[0].name


def with_functor_check(fragment: Fragment, unit: PtxModule, mangled: str, functor: SeesFunctor) -> Fragment:
    """A copy can pass the guard unseen, or read its source later. So the variant holds the original's PTX as well."""
    entry = next(item for item in fragment.items if item.name == fragment.symbol and item.is_definition)
    signature, directives, body = entry.split_entry()
    variable, seen = functor_variable(unit, mangled, functor), f"{fragment.symbol}_param_{functor.parameter}"
    comparisons = (
        f"ld.param.u{8 * size} %functor_seen, [{seen}+{offset}];\n"
        f"ld.const.u{8 * size} %functor_held, [{variable}+{offset}];\n"
        "setp.ne.or.u64 %functor_differs, %functor_seen, %functor_held, %functor_differs;"
        for offset, size in functor.members
    )
    lines = (
        f"{signature[:-1].rstrip()}{',' * bool(functor.parameter)}\n.param .align 8 .b8 {seen}[{functor.size}]\n)",
        directives,
        "{\n.reg .b64 %functor_seen, %functor_held;\n.reg .pred %functor_differs;\nmov.pred %functor_differs, 0;",
        *comparisons,
        "@%functor_differs bra $L__functor_differs;",
        body,
        "ret;\n$L__functor_differs:",
        rename(unit.symbols[mangled].split_entry()[2], {mangled: fragment.symbol}),
        "}",
    )
    checked = replace(entry, text="\n".join(lines))
    return replace(fragment, items=tuple(checked if item is entry else item for item in fragment.items))

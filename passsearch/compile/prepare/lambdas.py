"""Names a generic kernel after the lambda that it runs."""

import os
import re

from passsearch.formats.inventory import bare_name
from passsearch.llvm.values import Value
from passsearch.nvidia.names import stable_name

_LAMBDA = re.compile(r"\{lambda\(|\$_")
_MANGLED_LAMBDA = re.compile(r"_Z.*?Ul\w+?E\d*_")
_CALL_OPERATOR = re.compile(r"(?:(?:void|auto) )?(.*?)::(\{lambda\(.*?\)\}|\$_)::operator\(\)")


def may_run_a_lambda(name: str) -> bool:
    """Of a kernel's name, which may have been too long or too nested to demangle."""
    return bool(_LAMBDA.search(name) or _MANGLED_LAMBDA.match(name))


def lambda_label(kernel: Value) -> str:
    """Such as `lambda in advect at advect.cu:41`. It needs the kernel before inlining, with its debug data."""
    name, labels = stable_name(kernel.name), dict[str, str]()
    if not may_run_a_lambda(name):
        return ""
    order, seen = [kernel], {kernel}
    for function in order:
        operator = _CALL_OPERATOR.match(stable_name(function.name))
        if operator and ((closure := f"{operator[1]}::{operator[2]}") in name or name.startswith("_Z")):
            labels[closure] = f"lambda in {bare_name(operator[1].removesuffix(' const'))}{_place(function)}"
            # A library's lambda has the user's in its own name.
            if len(_LAMBDA.findall(closure)) == 1:
                break
        for call in function.instructions:
            if call.called_name and call.callee not in seen:
                seen.add(call.callee)
                order.append(call.callee)
    return labels[min(labels, key=lambda closure: len(_LAMBDA.findall(closure)))] if labels else ""


def _place(function: Value) -> str:
    file, line = function.source_place
    return f" at {os.path.basename(file)}:{line}" if file and line else ""

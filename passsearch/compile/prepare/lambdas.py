"""Names a generic kernel after the lambda that it runs."""

import os
import re

from passsearch.formats.inventory import bare_name
from passsearch.llvm.values import Value
from passsearch.nvidia.names import stable_name

_CALL_OPERATOR = re.compile(r"(?:(?:void|auto) )?(.*?)::(\{lambda\(.*?\)\}|\$_)::operator\(\)")


def lambda_label(kernel: Value) -> str:
    """Such as `lambda in advect at advect.cu:41`. It needs the kernel before inlining, with its debug data."""
    name = stable_name(kernel.name)
    if "{lambda(" not in name and "$_" not in name:
        return ""
    order, seen = [kernel], {kernel}
    for function in order:
        operator = _CALL_OPERATOR.match(stable_name(function.name))
        if operator and f"{operator[1]}::{operator[2]}" in name:
            return f"lambda in {bare_name(operator[1].removesuffix(' const'))}{_place(function)}"
        for call in function.instructions:
            if call.called_name and call.callee not in seen:
                seen.add(call.callee)
                order.append(call.callee)
    return ""


def _place(function: Value) -> str:
    file, line = function.source_place
    return f" at {os.path.basename(file)}:{line}" if file and line else ""

"""Walks MLIR's operations, and runs its passes and transform scripts."""

from collections.abc import Iterator
from typing import Any

from mlir import ir
from mlir.dialects.transform import interpreter
from mlir.passmanager import PassManager

Operation = Any

_SCRIPT = """
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @main(%root: !transform.any_op {{transform.readonly}}) {{
    {statements}
    transform.yield
  }}
}}"""


def inside(outer: Operation, *names: str) -> Iterator[Operation]:
    """Every nested operation, or those with these names, each before those that it holds."""
    for region in outer.regions:
        for block in region.blocks:
            for child in [view.operation for view in block.operations]:
                if not names or child.name in names:
                    yield child
                yield from inside(child, *names)


def around(inner: Operation, *names: str) -> Iterator[Operation]:
    """The enclosing operations with these names, the nearest first."""
    while (inner := inner.parent) is not None:
        if inner.name in names:
            yield inner


def body(operation: Operation) -> Any:
    return operation.regions[0].blocks[0]


def text_attribute(operation: Operation, name: str) -> str:
    return str(ir.StringAttr(operation.attributes[name]).value)


def run_passes(module: Operation, pipeline: str) -> None:
    PassManager.parse(f"builtin.module({pipeline})").run(module)


def run_script(root: Operation, statements: str) -> None:
    """They are of the transform dialect, and know the operation as `%root`."""
    script = ir.Module.parse(_SCRIPT.format(statements=statements))
    interpreter.apply_named_sequence(root, body(script.operation).operations[0], script)

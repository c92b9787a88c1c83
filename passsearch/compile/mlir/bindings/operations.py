"""Walks MLIR's operations, and runs its passes."""

from collections.abc import Iterator
from typing import Any

from mlir import ir
from mlir.passmanager import PassManager

Operation = Any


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

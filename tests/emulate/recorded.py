"""Compares the CPU executor with what a GPU wrote."""

import contextlib

import numpy as np

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.results import Finished
from passsearch.errors import DeclinedError
from passsearch.formats.inventory import bare_name
from passsearch.formats.recording import memory_store


def recorded_output(store, buffer):
    return b"".join(store.get(buffer.after.get(index, name)) for index, name in enumerate(buffer.before))


def matches(result, expected, dtype, is_fast):
    if not isinstance(result, Finished) or result.written.keys() != expected.keys():
        return False
    if not result.approximations:
        return result.written == expected
    # The GPU's approximate sine and logarithm bound their absolute error.
    tolerance = 1e-12 if dtype == np.float64 else 1e-3 if is_fast else 1e-5
    pairs = ([np.frombuffer(side[index], dtype) for side in (result.written, expected)] for index in expected)
    # A fast tangent divides by such a cosine, so near a pole its error grows with its square.
    return all(
        np.allclose(found, wanted, tolerance + 1e-6 * is_fast * np.abs(np.nan_to_num(wanted)), tolerance, True)
        for found, wanted in pairs
    )


def agreement(project, sandbox, recipes_for, is_fast=False):
    """By recorded kernel: whether each recipe gives the recorded memory, or None if the executor refuses the kernel."""
    inventory, store = project.inventory, memory_store(project.workspace)
    (capture,) = inventory.captures
    unit, agreeing = UnitCode.load(project.workspace, capture), {}
    with contextlib.closing(CpuExecutor(store)) as executor:
        for kernel in (kernel for kernel in inventory.kernels if kernel.identity.key in inventory.recordings):
            name, compiler = bare_name(kernel.code.name), KernelCompiler(unit, kernel.code)
            (recording,) = inventory.recordings[kernel.identity.key].values()
            expected = {index: recorded_output(store, b) for index, b in enumerate(recording.buffers) if b.after}
            dtype = np.float64 if name.endswith("_double") else np.float32
            try:
                results = [executor.run(host_program(compiler, r, sandbox), recording) for r in recipes_for(name)]
                agreeing[name] = [matches(result, expected, dtype, is_fast) for result in results]
            except DeclinedError:
                agreeing[name] = None
    return agreeing

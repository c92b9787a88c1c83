"""Launches captured kernels on the CPU with arrays that a test makes up."""

import contextlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.emulate.executor import CpuExecutor, host_program
from passsearch.emulate.results import Finished
from passsearch.formats.blobs import BlobStore
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.formats.recording import Buffer, Launch, Recording
from tests.project import PROGRAMS, Project
from tests.recordings import BASE

SPACING = 1 << 24


def recipe(**fields):
    return Recipe(**{"route": "llvm", "passes": DEFAULT_PASSES, **fields})


def address(index):
    """Of a call's array number `index`."""
    return BASE + index * SPACING


def spread(shape, dtype, seed=0):
    """Any integers, or numbers from 0.25 to 4.25."""
    chance = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return chance.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return chance.uniform(0.25, 4.25, shape).astype(dtype)


@dataclass(frozen=True)
class Call:
    """Arguments are arrays, passed by address, and scalars or bytes. `reached` are arrays found through pointers."""

    arguments: tuple
    grid: tuple = (1, 1, 1)
    block: tuple = (64, 1, 1)
    shared_bytes: int = 0
    reached: tuple = ()
    variables: tuple = ()

    @property
    def arrays(self):
        passed = [argument for argument in self.arguments if isinstance(argument, np.ndarray)]
        return [*passed, *self.reached, *(array for _, array in self.variables)]


class Bench:
    """The kernels of one capture."""

    def __init__(self, project, sandbox, executor, store):
        (self.capture,) = project.inventory.captures
        self.project = project
        self.identity = project.inventory.kernels[0].identity
        self.unit = UnitCode.load(project.workspace, self.capture)
        self.sandbox, self.executor, self.store = sandbox, executor, store
        self._kernels, self._programs = {}, {}

    def but(self, sandbox=None, **arithmetic):
        """The same capture, compiled in another sandbox or as if with other flags."""
        other = object.__new__(Bench)
        unit = replace(self.unit, arithmetic=self.unit.arithmetic.replace(**arithmetic))
        vars(other).update(vars(self), unit=unit, sandbox=sandbox or self.sandbox, _kernels={}, _programs={})
        return other

    def kernel(self, name):
        (code,) = (code for code in self.capture.kernels if code.mangled == name)
        return self._kernels.setdefault(name, KernelCompiler(self.unit, code))

    def program(self, name, recipe=None, traces=False):
        key = name, recipe and recipe.key, traces
        if key not in self._programs:
            self._programs[key] = host_program(self.kernel(name), recipe, self.sandbox, traces)
        return self._programs[key]

    def recording(self, call):
        names = [""] * (len(call.arrays) - len(call.variables)) + [name for name, _ in call.variables]
        buffers = [
            Buffer(
                kind="variable" if name else "device",
                name=name,
                address=address(index),
                size=array.nbytes,
                before=(self.store.put(array.tobytes()),),
            )
            for index, (name, array) in enumerate(zip(names, call.arrays, strict=True))
        ]
        addresses = (np.uint64(buffer.address) for buffer in buffers)
        values = (next(addresses) if isinstance(value, np.ndarray) else value for value in call.arguments)
        arguments = tuple((value if isinstance(value, bytes) else value.tobytes()).hex() for value in values)
        launch = Launch(grid=call.grid, block=call.block, shared_bytes=call.shared_bytes, arguments=arguments)
        cubin = self.capture.cubin
        return Recording(kernel=self.identity, symbol="", cubin=cubin, ordinal=1, launch=launch, buffers=tuple(buffers))

    def run(self, name, call, recipe=None, **options):
        return self.executor.run(self.program(name, recipe, "warps" in options), self.recording(call), **options)

    def written(self, name, call, recipe=None, **options):
        """The bytes of each array that changed. There must be one, or any two kernels would agree."""
        result = self.run(name, call, recipe, **options)
        assert isinstance(result, Finished) and result.written, result
        return result.written

    def output(self, name, call, recipe=None, **options):
        """The first array after the launch."""
        first = call.arrays[0]
        return np.frombuffer(self.written(name, call, recipe, **options)[0], first.dtype).reshape(first.shape)


@contextlib.contextmanager
def benches(folder, sandbox):
    """Yields a function from a project to its bench. They share one executor."""
    store = BlobStore(folder, "")
    with contextlib.closing(CpuExecutor(store)) as executor:
        yield lambda project: Bench(project, sandbox, executor, store)


@contextlib.contextmanager
def benches_by_compiler(tmp_path_factory, sandbox, name, source=None):
    """Yields a function from a compiler to its bench of one file: a test program, unless its source is given."""

    @cache
    def captured(compiler="nvcc"):
        project = Project(tmp_path_factory.mktemp(compiler))
        project.write(name, source or (PROGRAMS / name).read_text())
        project.capture("-c", name, compiler=compiler)
        return bench_for(project)

    with benches(tmp_path_factory.mktemp("memory"), sandbox) as bench_for:
        yield captured

"""A program of random kernels: captured, given recipes, released and run."""

import contextlib
import os
import random
import struct
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.differential.kernels import Kernel
from benchmarks.differential.launches import MEMORY_BYTES, Call
from benchmarks.differential.structures import restructured
from passsearch.errors import PassSearchError
from passsearch.evaluate.builder import Builder, Built
from passsearch.evaluate.targets import Sample, Target
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Evidence
from passsearch.formats.project.promises import Promises
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Recording
from passsearch.search.entries import write_entries
from passsearch.search.space import Space, plain_recipes, with_steps
from passsearch.transforms.bounds import Bounds
from passsearch.transforms.early_loads import EarlyLoads
from passsearch.transforms.facts import LargeGrids
from passsearch.transforms.passes import mutate_pipeline
from passsearch.transforms.registry import is_exact
from passsearch.transforms.spills import SpillToShared
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workspace import Workspace

BASE = 0x7F0000000000
_HERE = Path(__file__).parent
_COMPILE_SECONDS, _RUN_SECONDS = 4, 30


class BuildError(PassSearchError):
    pass


@dataclass(frozen=True)
class Subject:
    kernel: Kernel
    calls: tuple[Call, ...]
    images: tuple[bytes, ...]


@dataclass(frozen=True)
class Run:
    """Of one kernel's launches. After a `fault` there is nothing else."""

    variant_ran: bytes = b""
    memories: Sequence[bytes] = ()
    fault: str = ""


class Program:
    """With no architecture, it is built for a stand-in of the runtime, and no kernel runs."""

    def __init__(self, folder: Path, subjects: Sequence[Subject], flags: Sequence[str], arch: str | None) -> None:
        self.subjects, self.workspace = subjects, Workspace(folder, folder / ".passsearch")
        self._folder, self._manifest = folder, folder / "passsearch.json"
        runtime = () if arch else ("-cudart", "none", str(_HERE / "absent_gpu.cpp"))
        self._nvcc = ["nvcc", "-O3", "-w", f"-arch={arch or 'sm_90'}", *flags, f"-I{_HERE}", *runtime]
        self._nvcc.append(f"-DFLUSHES={int(bool({'-ftz=true', '--use_fast_math'} & set(flags)))}")
        self._promises = Promises(unedited_graphs="-DWAY=kGraph" in flags)
        (folder / "passsearch.toml").touch()
        self.source = _source([subject.kernel for subject in subjects])
        self._build("plain", "passsearch-cc")
        self.inventory = Inventory(self.workspace)
        self.captured = {kernel.code.mangled: kernel for kernel in self.inventory.kernels}
        self._builder = Builder(self.workspace, self.inventory.kernels, (), 1)

    def close(self) -> None:
        self._builder.close()

    def recording(self, subject: Subject, call: Call) -> Recording:
        """Without its memory."""
        kernel, launch = self.captured[subject.kernel.name], call.launch(subject.kernel, BASE)
        return Recording(kernel=kernel.identity, symbol="", cubin=kernel.code.hash, ordinal=1, launch=launch)

    def random_recipes(self, subject: Subject, chance: random.Random) -> Iterator[Recipe]:
        """From the search's own space, so that every transform in it is tested."""
        kernel, recording = self.captured[subject.kernel.name], self.recording(subject, subject.calls[0])
        traits = self._builder.traits(kernel.identity.key, recording.launch)
        target = Target(kernel, recording.launch.block, 1.0, (Sample("", recording, 1.0),), promises=self._promises)
        exact = list(filter(is_exact, plain_recipes(target, traits)))
        space = Space(target, traits, chance.sample(exact, len(exact)))
        starts, without_llvm = list(space.starts()), Space(target, traits, ())
        while True:
            # The first start knows every fact.
            recipe = chance.choice((starts[0], starts[0], chance.choice(starts), space.llvm or space.vendor))
            for _ in range(3) if recipe.route == "vendor" else ():
                recipe = without_llvm.varied(recipe, chance)
            for topic in space.sizes if recipe.route == "llvm" else ():
                recipe = space.mutations[topic].apply(recipe, chance) if chance.random() < 0.3 else recipe
            for _ in range(chance.choice((0, 1, 3, 8)) if recipe.route == "llvm" else 0):
                recipe = recipe.replace(passes=mutate_pipeline(recipe.passes, chance))
            if recipe.route == "llvm" and chance.random() < 0.1:
                recipe = recipe.replace(passes=chance.choice(("", "sroa,instcombine,gvn")))
            if recipe.route == "llvm" and chance.random() < 0.4:
                recipe = restructured(recipe, subject.kernel, recording.launch, chance)
            if recipe.route == "llvm" and chance.random() < 0.2:
                recipe = with_steps(recipe, [EarlyLoads(count=chance.choice((2, 5, 32)))])
            if chance.random() < 0.08:
                spilling = (Bounds(max_registers=24), SpillToShared())
                recipe = with_steps(recipe, chance.choice((spilling, spilling, [LargeGrids(blocks=2)])))
            if space.fits(recipe):
                yield recipe

    def pin(self, recipes: Sequence[Recipe], is_bundled: bool) -> list[tuple[str, str]]:
        """Returns each recipe's status, with the reason."""
        outcomes, variants = [], {}
        for subject, recipe in zip(self.subjects, recipes, strict=True):
            kernel = self.captured[subject.kernel.name]
            built = self._builder.build(kernel.identity.key, recipe, _COMPILE_SECONDS, in_whole_unit=True)
            variants[kernel] = [built.variant(Evidence(kind="pinned"))] if isinstance(built, Built) else []
            outcomes.append(("ok", "") if isinstance(built, Built) else (built.status, built.detail))
        write_entries(self._manifest, self.inventory, variants)
        refresh_bundle(self.inventory, self._manifest, create=is_bundled)
        return outcomes

    def build_plainly(self) -> None:
        self._build("plain")

    def release(self, is_strict: bool) -> None:
        self._build("release", "passsearch-cc", f"--manifest={self._manifest}", PASSSEARCH_STRICT=str(int(is_strict)))

    def run(self, name: str) -> list[Run]:
        """A fault ends the process, so the kernels after it get another."""
        runs: list[Run] = []
        while waiting := list(enumerate(self.subjects))[len(runs) :]:
            packed = b"".join(
                struct.pack("<3I", index, len(s.images), len(s.calls))
                + b"".join((*s.images, *map(Call.packed, s.calls)))
                for index, s in waiting
            )
            output, fault = memoryview(b""), "it did not end"
            with contextlib.suppress(subprocess.TimeoutExpired):
                done = subprocess.run([self._folder / name], input=packed, capture_output=True, timeout=_RUN_SECONDS)
                output, fault = memoryview(done.stdout), done.stderr.decode()[-200:] or f"status {done.returncode}"
            for _, subject in waiting:
                count = len(subject.calls)
                if len(output) < (end := count * (1 + MEMORY_BYTES)):
                    runs.append(Run(fault=fault))
                    break
                runs.append(
                    Run(
                        bytes(output[:count]),
                        [bytes(output[at : at + MEMORY_BYTES]) for at in range(count, end, MEMORY_BYTES)],
                    )
                )
                output = output[end:]
        return runs

    def _build(self, name: str, *launcher: str, **environment: str) -> None:
        (self._folder / "kernels.cu").write_text(self.source)
        command = [
            *launcher,
            *self._nvcc,
            "kernels.cu",
            "-Xlinker",
            "--wrap=cudaLaunchKernel,--wrap=cudaLaunchKernelExC",
            "-o",
            name,
        ]
        done = subprocess.run(command, cwd=self._folder, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            raise BuildError(f"the {name} build failed: {done.stderr[-1500:]}")


def _source(kernels: Sequence[Kernel]) -> str:
    launchers = (f"BY_{'STRUCT' if k.takes_struct else 'VALUES'}({k.name}, {k.element})" for k in kernels)
    table = f"const Launcher launchers[] = {{{', '.join(launchers)}}};"
    return "\n".join(['#include "harness.cuh"', *(kernel.source for kernel in kernels), table, ""])

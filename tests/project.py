"""A throwaway user project, driven through the installed commands."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.projects import find_clang
from passsearch import toolchain
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.workflow.pinning import pin
from passsearch.workspace import Workspace

PROGRAMS = Path(__file__).parent / "programs"

SCALE = """
__global__ void scale(float* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) for (int j = 0; j < n; j++) y[i] += x[j] * 2.5f;
}
void run_scale(float* y, const float* x, int n) { scale<<<n / 128, 128>>>(y, x, n); }
"""
MAIN = "\nint main() { return 0; }\n"


@cache
def clang_flags():
    """clang includes a curand header that slim toolkits lack; a test needs nothing from it."""
    stand_in = Path(__file__).parent / "programs" / "slim_toolkit"
    return (f"--cuda-path={toolchain.find_toolkit()}", "-Wno-unknown-cuda-version", "-idirafter", str(stand_in))


def clang():
    program = find_clang()
    assert program, "the tests need clang 22; `make test` installs it"
    return program


def compiler_command(compiler, arch="sm_90"):
    if compiler == "nvcc":
        return ["nvcc", "-O3", f"-arch={arch}"]
    return [clang(), "-O3", f"--cuda-gpu-arch={arch}", *clang_flags()]


def link_flags(compiler):
    return [] if compiler == "nvcc" else [f"-L{toolchain.find_toolkit() / 'lib64'}", "-lcudart_static", "-ldl", "-lrt"]


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / "passsearch.toml").touch()
        self.manifest = self.root / "passsearch.json"
        self.workspace = Workspace(self.root, self.root / ".passsearch")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add(self, program):
        return self.write(program, (PROGRAMS / program).read_text())

    def run(self, *command, env=None, status=0, cwd="."):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root / cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert status is None or done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def commit(self):
        for words in ("init -b main", "add .", "-c user.name=test -c user.email=test@invalid commit -m first"):
            self.run("git", *words.split())

    def passsearch(self, *arguments, **options):
        return self.run(sys.executable, "-m", "passsearch", *arguments, **options)

    def capture(self, *arguments, compiler="nvcc", arch="sm_90", **options):
        return self.run("passsearch-cc", *compiler_command(compiler, arch), *arguments, **options)

    def release(self, *arguments, compiler="nvcc", arch="sm_90", **options):
        launcher = ("passsearch-cc", f"--manifest={self.manifest}")
        return self.run(*launcher, *compiler_command(compiler, arch), *arguments, **options)

    def pin(self, pattern=".", **fields):
        """Any recipe, also one that `pin` has no option for."""
        recipe, inventory = Recipe(**{"route": "llvm", "passes": DEFAULT_PASSES, **fields}), self.inventory
        pin(inventory, self.manifest, inventory.matching(pattern), lambda kernel, is_open: [recipe])

    def kernels(self):
        return json.loads(self.passsearch("kernels", "--json").stdout)

    def entries(self):
        return json.loads(self.manifest.read_text())["entries"]

    def has_variant(self, file):
        return b"__passsearch_" in (self.root / file).read_bytes()

    @property
    def inventory(self):
        return Inventory(self.workspace)

    def kernel(self, name, arch=None):
        named = (kernel for kernel in self.inventory.kernels if bare_name(kernel.code.name) == name)
        (found,) = (kernel for kernel in named if arch in (None, kernel.identity.arch))
        return found

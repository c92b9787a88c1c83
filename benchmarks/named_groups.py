"""The programs for shared-memory layouts, for restructuring, for the plain convolution and for MLIR."""

import shlex
from pathlib import Path

from benchmarks.convolution.layers import LAYERS
from benchmarks.projects import Project
from benchmarks.results import FOLDER, load_rows
from passsearch.toolchain import INSTALLED

_TOP = Path(__file__).parent
CMAKE_FLAGS = (
    "-DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES=${ARCH#sm_} -DCMAKE_CUDA_COMPILER_LAUNCHER=$LAUNCHER "
    f"-DCMAKE_MODULE_PATH={shlex.quote(str(INSTALLED / 'cmake'))}"
)


def layout_programs() -> list[Project]:
    return [
        Project(path.stem, "layouts", _TOP, f"$NVCC -O3 -arch=$ARCH layouts/{path.name} -o app", "app")
        for path in sorted(_TOP.glob("layouts/*.cu"))
    ]


def structure_programs() -> list[Project]:
    """Each is a group of its own, and so has its own figure in the summary."""
    builds = {
        path.stem: f"$NVCC -O3 -arch=$ARCH structures/{path.name} -o app" for path in _TOP.glob("structures/*.cu")
    }
    return [Project(f"structures_{name}", name, _TOP, build, "app") for name, build in sorted(builds.items())]


def convolution_programs() -> list[Project]:
    """The plain kernel on each layer, at the best block that the convolution benchmark found for it.

    Each has a name of its own, or the recorder could not tell the layers' equal binaries apart.
    """
    rows = load_rows(FOLDER / "convolution.json")
    return [
        Project(
            f"plain_{layer.name}",
            "plain_convolution",
            _TOP,
            f"$NVCC -O3 -arch=$ARCH -DFILTER={layer.filter} -DSTRIDE={layer.stride} -Dconvolve_plain={layer.name} "
            "convolution/plain.cu -o app",
            " ".join(map(str, ("app", *layer.arguments.values(), *rows[layer.name]["plain_block"]))),
        )
        for layer in LAYERS
    ]


def mlir_programs() -> list[Project]:
    builds = {
        path.stem: f"cmake -S mlir -B build -DKERNEL={path.stem} {CMAKE_FLAGS} && cmake --build build --parallel 2"
        for path in sorted(_TOP.glob("mlir/*.mlir"))
    }
    return [Project(f"mlir_{name}", "mlir", _TOP, build, "build/app") for name, build in builds.items()]

from pathlib import Path

from cmake_build_extension import BuildExtension, CMakeExtension
from setuptools import setup


def cuda_headers() -> list[str]:
    """NVIDIA's header wheels, which are build requirements. Without them, CMake looks for a toolkit."""
    try:
        import nvidia
    except ImportError:
        return []
    folders = (Path(top, "cu13", "include") for top in nvidia.__path__)
    return [f"-DPASSSEARCH_CUDA_INCLUDE={folder}" for folder in folders if (folder / "cupti.h").exists()]


setup(
    ext_modules=[
        CMakeExtension(
            name="passsearch.recorder",
            install_prefix="installed",
            source_dir=str(Path(__file__).parent / "cmake"),
            cmake_configure_options=["--fresh", *cuda_headers()],
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)

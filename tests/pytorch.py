"""An extension that PyTorch's own builder compiles, on a host whose PyTorch has no CUDA."""

from passsearch import toolchain
from tests.install_compilers import FOLDER

CPU_PYTHON = FOLDER / "pytorch" / "bin" / "python"

# What a CUDA build of PyTorch would have set.
_SETUP = """import os, setuptools, torch
from torch.utils import cpp_extension

cpp_extension.CUDA_HOME, torch.version.cuda = {toolkit!r}, "13.0"
os.environ |= {{"CC": "gcc", "CXX": "g++", "LDSHARED": "g++ -shared", "LDCXXSHARED": "g++ -shared"}}
flags = {{"cxx": [], "nvcc": ["-arch=sm_90"]}}
setuptools.setup(
    name="extension",
    ext_modules=[setuptools.Extension("extension", ["k.cu"], extra_compile_args=flags)],
    cmdclass={{"build_ext": cpp_extension.BuildExtension.with_options(no_python_abi_suffix=True)}},
)
"""


def write_extension(project):
    """It is built from the project's k.cu."""
    project.write("setup.py", _SETUP.format(toolkit=str(toolchain.find_toolkit())))

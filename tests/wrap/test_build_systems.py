import os

import pytest

from passsearch import toolchain
from tests.project import MAIN, SCALE, Project, clang, clang_flags
from tests.pytorch import CPU_PYTHON, write_extension

CMAKE_LISTS = "cmake_minimum_required(VERSION 3.18)\nproject(p CUDA)\nadd_executable(app src/k.cu)\n"


def cmake(project, tree, *words, env=None):
    project.run("cmake", "-B", tree, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CUDA_ARCHITECTURES=90", *words, env=env)
    return project.run("cmake", "--build", tree, env=env).stdout


@pytest.fixture
def cmake_project(project):
    project.write("CMakeLists.txt", CMAKE_LISTS)
    project.write("src/k.cu", SCALE + MAIN)
    return project


@pytest.mark.parametrize(("generator", "compiler"), [("Ninja", "nvcc"), ("Unix Makefiles", "nvcc"), ("Ninja", "clang")])
def test_cmake_launcher_captures_releases_and_follows_the_manifest(cmake_project, generator, compiler):
    project, words = cmake_project, ["-G", generator]
    if compiler == "clang":
        words += [f"-DCMAKE_CUDA_COMPILER={clang()}", f"-DCMAKE_CUDA_FLAGS={' '.join(clang_flags())}"]
        words += [f"-DCUDAToolkit_ROOT={toolchain.find_toolkit()}"]
    cmake(project, "build", *words, "-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc")
    assert [kernel["source"] for kernel in project.kernels()] == ["src/k.cu"]
    project.passsearch("pin", "scale", "--no-alias")

    # Adding the launcher to a tree that is already built changes nothing under Makefiles.
    launcher = f"-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc;--manifest={project.manifest}"
    cmake(project, "build", launcher)
    if not project.has_variant("build/app"):
        assert "--clean-first" in project.passsearch("check", "build/app", status=1).stderr
        project.run("cmake", "--build", "build", "--clean-first")
    project.passsearch("check", "build/app")

    assert "Building CUDA" not in project.run("cmake", "--build", "build").stdout
    project.passsearch("pin", "scale", "--block", "64")
    project.passsearch("check", "build/app", status=1)
    project.run("cmake", "--build", "build")
    project.passsearch("check", "build/app")


def test_cudacxx_shim_passes_cmakes_compiler_check_captures_and_releases(cmake_project):
    project, shim = cmake_project, {"CUDACXX": "passsearch-nvcc"}
    cmake(project, "build", env=shim)
    assert [kernel["source"] for kernel in project.kernels()] == ["src/k.cu"]
    project.passsearch("pin", "scale", "--no-alias")
    project.run("cmake", "--build", "build", "--clean-first", env={"PASSSEARCH_MANIFEST": str(project.manifest)})
    project.passsearch("check", "build/app")


def test_cmake_module(cmake_project):
    project, module = cmake_project, toolchain.INSTALLED / "cmake" / "PassSearch.cmake"
    project.write("CMakeLists.txt", f'{CMAKE_LISTS}include("{module}")\npasssearch_target(app ${{TUNED}})\n')
    cmake(project, "build")
    project.passsearch("pin", "scale")
    cmake(project, "build", "-DTUNED=MANIFEST;passsearch.json")
    project.passsearch("check", "build/app")


@pytest.mark.parametrize("variable", ["NVCC", "CC"])
def test_make_captures_and_releases(project, variable):
    project.write("k.cu", SCALE + MAIN)
    rules = "app: k.o\n\t$(%s) -arch=sm_90 $^ -o $@\nk.o: k.cu\n\t$(%s) -O3 -arch=sm_90 -c $<\n"
    project.write("Makefile", rules % (variable, variable))
    project.run("make", "-j4", f"{variable}=passsearch-nvcc")
    project.passsearch("pin", "scale", "--no-alias")
    project.run("make", "-B", f"{variable}=passsearch-nvcc", "PASSSEARCH_MANIFEST=passsearch.json")
    project.passsearch("check", "app")
    assert "passsearch" not in project.run("ldd", "app").stdout.replace(os.fspath(project.root), "")


def test_a_pytorch_extension_is_rebuilt_for_a_release_and_follows_the_manifest(project):
    def build(wrapper):
        project.run(CPU_PYTHON, "setup.py", "build_ext", "--inplace", env={"PYTORCH_NVCC": f"{wrapper} nvcc"})

    project.write("k.cu", SCALE)
    write_extension(project)
    build("passsearch-cc")
    for recipe in (["--no-alias"], ["--block", "64"]):
        project.passsearch("pin", "scale", *recipe)
        build(f"passsearch-cc --manifest={project.manifest}")
        project.passsearch("check", "extension.so")


def test_meson_with_a_subproject(project):
    def meson(tree, *wrapper):
        project.write(f"{tree}.ini", f"[binaries]\ncuda = {['passsearch-cc', *wrapper, 'nvcc']}\n")
        project.run(
            "meson", "setup", tree, "--native-file", f"{tree}.ini", "--buildtype=release", "-Dcuda_args=-arch=sm_90"
        )
        project.run("meson", "compile", "-C", tree)

    project.write("meson.build", "project('p', 'cuda')\nsubproject('dep')\nexecutable('app', 'k.cu')\n")
    project.write("k.cu", SCALE + MAIN)
    project.write("subprojects/dep/.git", "")
    project.write("subprojects/dep/meson.build", "project('dep', 'cuda')\nstatic_library('dep', 'dep.cu')\n")
    project.write("subprojects/dep/dep.cu", SCALE.replace("scale", "other"))
    meson("build")
    assert [kernel["source"] for kernel in project.kernels()] == ["k.cu", "subprojects/dep/dep.cu"]
    project.passsearch("pin", ".", "--no-alias")
    meson("release", f"--manifest={project.manifest}")
    project.passsearch("check", "release/app", "release/subprojects/dep/libdep.a")


def test_a_fetchcontent_dependency_is_tuned_with_its_project(project, tmp_path):
    dependency = Project(tmp_path / "dependency")
    dependency.write("CMakeLists.txt", "add_library(dep k.cu)\n")
    dependency.write("k.cu", SCALE)
    dependency.commit()
    fetching = (
        f"FetchContent_Declare(dep GIT_REPOSITORY {dependency.root} GIT_TAG main)\nFetchContent_MakeAvailable(dep)"
    )
    project.write(
        "CMakeLists.txt", f"cmake_minimum_required(VERSION 3.25)\nproject(p CUDA)\ninclude(FetchContent)\n{fetching}"
    )
    cmake(project, tmp_path / "elsewhere", "-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc")
    assert [kernel["source"] for kernel in project.kernels()] == ["<build>/_deps/dep-src/k.cu"]
    assert not list((tmp_path / "elsewhere").rglob(".passsearch"))
    project.passsearch("pin", "scale", "--no-alias")
    cmake(project, "release", f"-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc;--manifest={project.manifest}")
    project.passsearch("check", "release/_deps/dep-build/libdep.a")

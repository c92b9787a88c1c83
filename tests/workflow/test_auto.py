"""`auto` with real builds and a real `verify`. A script reports what a binary would launch on a GPU."""

import json
import os
import subprocess

import pytest

from passsearch.cli.tuning import auto as command
from passsearch.errors import PassSearchError, UsageError
from passsearch.workflow import auto
from tests.project import MAIN, SCALE
from tests.pytorch import CPU_PYTHON, write_extension
from tests.recordings import add_recording
from tests.simulated import attach_gpu, measure

# run.sh BINARY KERNEL
RUN = r"""#!/bin/sh
symbol=$(grep -aoE "_Z5$2PfPKfi__passsearch_[0-9a-f]{12}" "$1" | head -1) time=1000
if [ -z "$symbol" ] || [ "$PASSSEARCH_DISABLE" = 1 ]; then symbol=_Z5$2PfPKfi time=3000; fi
[ -z "$SPOILED" ] || echo $time
echo "$2" >> "$(dirname "$0")/launched"
[ -z "$PASSSEARCH_RECORDER_FOLDER" ] || echo '{"rows": [{"symbol": "'$symbol'", "grid": [1,1,1], "block": [1,1,1],
  "launches": 1, "nanoseconds": '$time'}]}' > "$PASSSEARCH_RECORDER_FOLDER/profile.host.$$.0.json"
"""
LISTS = """cmake_minimum_required(VERSION 3.25)
project(p CUDA)
add_library(one SHARED k.cu)
add_library(two SHARED other.cu)
add_library(broken SHARED broken.cu)
enable_testing()
add_test(NAME t COMMAND ${CMAKE_SOURCE_DIR}/run.sh $<TARGET_FILE:one> scale)
"""
PRESET = {
    "name": "fat",
    "generator": "Ninja",
    "binaryDir": "out",
    "cacheVariables": {"CMAKE_CUDA_ARCHITECTURES": "90a"},
}


@pytest.fixture
def simulated(project, monkeypatch):
    launched = project.root / "launched"

    def record(workspace, application, options):
        launched.write_text("")
        subprocess.run(application.argv(), env={**os.environ, **application.environment}, check=True)
        for name in launched.read_text().split():
            add_recording(project, name)

    attach_gpu(monkeypatch)
    monkeypatch.setattr(auto, "find_gpu", lambda: type("Gpu", (), {"capability": 90}))
    monkeypatch.setattr(auto, "record", record)
    monkeypatch.setattr(auto, "tune", lambda *_: measure(project, None))
    monkeypatch.chdir(project.root)
    project.write("run.sh", RUN).chmod(0o755)
    project.write("k.cu", SCALE + MAIN)
    return project


def test_a_preset_and_targets_with_ctest_and_a_script_as_workloads(simulated, capsys):
    simulated.write("CMakeLists.txt", LISTS)
    simulated.write("CMakePresets.json", json.dumps({"version": 3, "configurePresets": [PRESET]}))
    simulated.write("other.cu", SCALE.replace("scale", "other"))
    simulated.write("broken.cu", "#error")
    script = "./run.sh {build}/libtwo.so other"
    command.run(["ctest"], preset="fat", target=["one", "two"], workload=[script], ignore=[" sec$"])
    assert "Total kernel time: 3.00x" in capsys.readouterr().out and not (simulated.root / "out").exists()
    kernels = [(entry["kernel"]["unit"], entry["kernel"]["arch"]) for entry in simulated.entries()]
    assert kernels == [("k.cu", "sm_90a"), ("other.cu", "sm_90a")]


def test_a_makefile_is_rebuilt_in_place_and_left_plain_after_a_mismatch(simulated, monkeypatch, capsys):
    simulated.write("Makefile", "k.o: k.cu\n\tnvcc -arch=sm_90 -c k.cu\n")
    command.run(["./run.sh", "k.o", "scale"], build="make")
    assert "3.00x" in capsys.readouterr().out and simulated.has_variant("k.o")
    monkeypatch.setenv("SPOILED", "1")
    with pytest.raises(PassSearchError, match="output differs"):
        command.run(["./run.sh", "k.o", "scale"], build="make")
    assert not simulated.has_variant("k.o")


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CUDA_PATH"])
def test_a_makefile_that_looks_for_the_toolkit_beside_nvcc_is_told_where_it_is(simulated, monkeypatch, variable):
    monkeypatch.delenv(variable, raising=False)
    rule = f"k.o: k.cu $({variable})/include/cuda.h\n\tnvcc -arch=sm_90 -c k.cu\n"
    simulated.write("Makefile", f"{variable} ?= $(dir $(shell which nvcc))..\n{rule}")
    command.run(["./run.sh", "k.o", "scale"], build="make")
    assert simulated.has_variant("k.o")


def test_a_pytorch_extension(simulated, capsys):
    write_extension(simulated)
    command.run(["./run.sh", "extension.so", "scale"], build=f"{CPU_PYTHON} setup.py build_ext --inplace")
    assert "3.00x" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"build": "true"}, PassSearchError, "compiled no CUDA through the wrapper"),
        ({"build": "echo the cause; false"}, PassSearchError, "the cause"),
        ({"build": "make", "preset": "fat"}, UsageError, "are for CMake"),
        ({"build": "make", "workload": ["'"]}, UsageError, "cannot be split"),
        ({"build": "make", "workload": [""]}, UsageError, "no application"),
    ],
)
def test_mistakes(simulated, options, error, cause):
    with pytest.raises(error, match=cause):
        command.run(["true"], **options)

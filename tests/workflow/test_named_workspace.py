"""Wherever PASSSEARCH_DIR points, a release finds the entries of the build that was captured."""

from dataclasses import replace

import pytest

from passsearch.workflow.building.cmake_tree import CMakeTree
from passsearch.workspace import Workspace, find_root
from tests.project import MAIN, SCALE, Project

LISTS = """cmake_minimum_required(VERSION 3.25)
project(app CUDA)
configure_file(template.in made.cu)
add_executable(app module/k.cu ${CMAKE_BINARY_DIR}/made.cu)
"""


@pytest.mark.parametrize("named", [".passsearch", "scratch"])
def test_autos_trees_with_a_submodule_and_a_generated_source(tmp_path, monkeypatch, named):
    project = Project(tmp_path / "app")
    project.write("CMakeLists.txt", LISTS)
    project.write("module/.git", "")
    project.write("module/k.cu", SCALE + MAIN)
    project.write("template.in", SCALE.replace("scale", "made"))
    monkeypatch.setenv("PASSSEARCH_DIR", str(tmp_path / named))
    plain = CMakeTree(project.root, Workspace.of(project.root), (), 90)
    plain.build()
    project.passsearch("pin", ".", "--route", "vendor", "--block", "128")
    assert [entry["kernel"]["unit"] for entry in project.entries()] == ["<build>/made.cu", "module/k.cu"]
    release = replace(plain, manifest=project.manifest)
    release.build()
    project.passsearch("check", release.program("app"))
    if named == "scratch":
        moved = project.root.rename(tmp_path / "moved")
        CMakeTree(moved, Workspace.of(moved), (), 90).build()


def test_steps_by_hand_below_the_named_workspace(tmp_path, monkeypatch):
    project = Project(tmp_path / "app")
    project.write("k.cu", SCALE)
    monkeypatch.setenv("PASSSEARCH_DIR", str(tmp_path / ".passsearch"))
    project.capture("-c", "k.cu")
    project.passsearch("pin", "scale")
    project.release("-c", "k.cu")
    assert project.has_variant("k.o")


def test_the_root_does_not_move_when_the_workspace_is_made(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSSEARCH_DIR", str(tmp_path / ".passsearch"))
    assert find_root(tmp_path / "app") == tmp_path

import pytest

from passsearch.workspace import Workspace, find_root, unit_name


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["a/CMakeLists.txt", "a/b/CMakeLists.txt"], "a"),
        (["a/CMakeLists.txt", "a/b/passsearch.toml"], "a/b"),
        (["a/.git/HEAD", "a/b/c/CMakeLists.txt"], "a"),
        (["a/.git/HEAD", "a/b/.passsearch/x"], "a/b"),
    ],
)
def test_the_root_is_the_nearest_marker_else_the_topmost_cmake_project(tmp_path, files, root):
    for file in (tmp_path / name for name in [*files, "a/b/c/k.cu"]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert find_root(tmp_path / "a/b/c") == tmp_path / root


def test_a_generated_source_has_one_name_in_every_build_tree(tmp_path):
    for tree in ("build", "out/release"):
        (tmp_path / tree).mkdir(parents=True)
        (tmp_path / tree / "CMakeCache.txt").touch()
        assert unit_name(tmp_path / tree / "made/k.cu", tmp_path) == "<build>/made/k.cu"


def test_variables_name_the_workspace_and_the_manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSSEARCH_DIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("PASSSEARCH_MANIFEST", str(tmp_path / "m.json"))
    workspace = Workspace.of(tmp_path)
    assert (workspace.path, workspace.manifest()) == (tmp_path / "scratch", tmp_path / "m.json")
    assert workspace.manifest(tmp_path / "n.json") == tmp_path / "n.json"

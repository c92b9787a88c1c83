import os
import tempfile
from pathlib import Path

from passsearch.search.ray.shipping import Depot, Route


def test_a_new_depot_removes_an_abandoned_one_but_none_in_use(project, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    routes = [Route(project.workspace, Path()).through(run, "node") for run in "abcd"]
    in_use, abandoned, young = map(Depot, routes[:3])
    for route in routes[:2]:
        os.utime(route.folder / "in-use", (0, 0))
    del abandoned, young
    Depot(routes[3])
    assert [route.folder.exists() for route in routes] == [True, False, True, True]
    assert in_use.workspace.path.stat().st_mode & 0o077 == 0

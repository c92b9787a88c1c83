"""Format 1 copied a struct parameter whose address only dead code held, and so found no pointer in it."""

import pytest

from tests.released.samples import STRICT, needs_the_samples_toolkit, release_project


@needs_the_samples_toolkit
@pytest.mark.parametrize("is_bundled", [False, True], ids=["unbundled", "bundled"])
def test_its_entries_still_apply(tmp_path, is_bundled):
    project = release_project("structs", tmp_path, is_bundled)
    assert project.release("-O3", "-c", "views.cu", env=STRICT).stderr == ""
    project.capture("-O3", "-c", "views.cu")
    project.passsearch("check")
    assert "ld.global.nc" not in project.passsearch("show", "multiplies", "--ptx").stdout


def test_a_new_entry_has_the_pointers(tmp_path):
    project = release_project("structs", tmp_path, is_bundled=False)
    project.manifest.unlink()
    project.capture("-O3", "-c", "views.cu")
    project.passsearch("pin", "multiplies", "--no-alias")
    (entry,) = project.entries()
    assert [pointer.get("written") for pointer in entry["variants"][0]["guard"]["disjoint"]] == [None, None, True]
    assert "ld.global.nc" in project.passsearch("show", "multiplies", "--ptx").stdout
    assert project.release("-O3", "-c", "views.cu", env=STRICT).stderr == ""

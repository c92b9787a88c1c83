import json

import pytest

from tests.gpu.test_evolve import APPLICATION

pytestmark = pytest.mark.gpu


def test_a_search_teaches_the_library_what_won(project, gpu_arch, library):
    project.add("testing.cuh")
    project.write("app.cu", APPLICATION)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    project.passsearch("tune", "--budget", "2s")
    skills = json.loads(project.passsearch("skills", "list", "--json").stdout)
    learned = [skill for skill in skills if any(seen["kernel"] == "weigh" for seen in skill["verified"])]
    # The loop's store keeps the sum out of a register until the arrays are known not to overlap.
    assert any(skill["change"].get("no_alias") and "store-in-loop" in skill["tags"] for skill in learned)

"""Whatever the manifest's path, make and Ninja rebuild when it changes, and only then."""

import os
import string

import pytest

from passsearch.wrap.dependencies import add_dependency

NAMES = [f"a{sign}b" for sign in string.punctuation.replace("/", "") + " \t\n\N{LATIN SMALL LETTER E WITH ACUTE}"]
NAMES += ["a: b", "a\\ b", "a\\#b", "a[b]", "$(a)", "a(b)", "a:", "a ", "~"]
NINJA = "rule copy\n  command = cp made.d k.d && touch k.o\n  depfile = k.d\n  deps = gcc\nbuild k.o: copy\n"


@pytest.mark.parametrize("name", NAMES)
def test_the_object_depends_on_the_manifest(project, monkeypatch, name):
    manifest = project.write(f"{name}/{name}", "")
    source = project.write("build/k.cu", "")
    for file in (manifest, source):
        os.utime(file, (1, 1))
    project.write("build/Makefile", "k.o:\n\ttouch k.o\ninclude made.d\n")
    project.write("build/build.ninja", NINJA)
    monkeypatch.chdir(source.parent)
    add_dependency(project.write("build/made.d", "k.o : k.cu\n"), manifest)
    project.run("ninja", cwd="build")

    def are_stale():
        by_make = project.run("make", "-q", "k.o", cwd="build", status=None).returncode
        return by_make, "no work" not in project.run("ninja", "-n", cwd="build").stdout

    assert are_stale() == (0, False)
    os.utime(manifest, (1 << 32, 1 << 32))
    assert are_stale() == (1, True)


def test_an_odd_folder_above_the_project_needs_no_link(project, monkeypatch):
    manifest, rules = project.write("a=b/passsearch.json", ""), project.write("a=b/k.d", "k.o : k.cu\n")
    monkeypatch.chdir(manifest.parent)
    add_dependency(rules, manifest)
    assert rules.read_text() == "k.o : k.cu \\\n    passsearch.json\n" and len(os.listdir()) == 2

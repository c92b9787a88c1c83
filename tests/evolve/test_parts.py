import contextlib
import random
import sqlite3

import numpy as np
import pytest

from passsearch.errors import PassSearchError
from passsearch.evolve.checks.sanitized import relocate
from passsearch.evolve.endpoint import knowledge
from passsearch.evolve.tree.selection import elites, select
from passsearch.evolve.tree.store import Tree
from passsearch.formats.recording import Buffer
from passsearch.formats.results.evolution import Features, Measurement, Node

ROOT = Node(
    name="original",
    role="original",
    fate="ok",
    features=Features(registers=32, shared_bytes=0, spill_bytes=0, instructions=50),
)


def node(name, speedup, parent="original", registers=32, **fields):
    counts = dict.fromkeys(
        ("recordings", "perturbed_inputs", "other_launches", "baseline_us", "microseconds", "worst"), 1
    )
    timed = Measurement(gpu="none", speedup=speedup, interval=(speedup, speedup), **counts) if speedup else None
    features, fate = ROOT.features.replace(registers=registers), "ok" if speedup else "wrong"
    return Node(name=name, role="rewrite", fate=fate, parent=parent, measurement=timed, features=features, **fields)


def test_greedy_stays_with_the_best_and_uct_leaves_it_once_its_children_fail():
    nodes = [ROOT, node("best", 2), node("second", 1.6)]
    failures = [node(f"failed {number}", 0, "best") for number in range(3)]

    def chosen(selection, tree):
        return select(selection, tree, 0, 1, random.Random(0)).name

    assert (chosen("uct", nodes), chosen("uct", nodes + failures)) == ("best", "second")
    assert chosen("greedy", nodes + failures) == "best"


def test_an_island_keeps_the_best_of_each_cell_and_takes_in_its_neighbours_best():
    nodes = [ROOT, node("fast", 2), node("slower", 1.5), node("other cell", 0.5, registers=96)]
    nodes += [node("abroad", 3, registers=64, island=2, generation=1), node("far", 4, island=1, generation=1)]
    assert {elite.name for elite in elites(nodes, 0, 4)} == {"fast", "other cell"}
    assert {elite.name for elite in elites(nodes, 0, 5)} == {"fast", "other cell", "abroad"}
    drawn = [select("map-elites", nodes, 0, 1, random.Random(seed)).name for seed in range(60)]
    assert drawn.count("fast") > drawn.count("other cell") > 0


def test_a_tree_is_kept_has_one_user_and_names_its_damage(tmp_path):
    odd = node('it\'s "odd"; --', 2)
    with contextlib.closing(Tree(tmp_path)) as tree:
        tree.save(ROOT), tree.save(odd.replace(fate="replied")), tree.save(odd)
        with pytest.raises(PassSearchError, match="another"):
            Tree(tmp_path)
    with contextlib.closing(Tree(tmp_path)) as tree:
        assert tree.ancestors(odd) == list(tree) == [ROOT, odd]
    with contextlib.closing(sqlite3.connect(tmp_path / "tree.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(PassSearchError, match="Upgrade"):
        Tree(tmp_path)
    (tmp_path / "tree.sqlite").write_text("not a database, " * 20)
    with pytest.raises(PassSearchError, match="delete it"):
        Tree(tmp_path)


def buffer(address, size):
    return Buffer(kind="device", address=address, size=size, before=("0" * 32,))


def test_pointers_move_once_with_their_buffers():
    words = np.array([7, 1000, 1099, 1100, 1200, 1201], np.uint64)
    relocate(words.view(np.uint8), [(buffer(1100, 100), 5000), (buffer(1000, 100), 1100)])
    assert list(words) == [7, 1100, 1199, 5000, 5100, 1201]


def test_pages_follow_the_traits_and_the_gpu():
    assert knowledge.guidance(["spills", "many-registers"])[0].startswith("# Registers")
    assert knowledge.guidance(["nothing-known"]) == knowledge.hardware("sm_52") == []
    assert ["Hopper" in page for page in knowledge.hardware("sm_90a")] == [True]

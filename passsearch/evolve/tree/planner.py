"""Makes a tree's requests, and matches replies to them."""

import itertools
import random
import re
from collections.abc import Sequence

from passsearch.errors import warn
from passsearch.evolve.endpoint.exchange import ReplyFile
from passsearch.evolve.endpoint.prompts import Prompter
from passsearch.evolve.endpoint.replies import normalised
from passsearch.evolve.tree.selection import ISLANDS, Selection, select
from passsearch.evolve.tree.store import Tree, mark_of
from passsearch.formats.results.evolution import Node, Role
from passsearch.search.learning import brief_for
from passsearch.skills.library import Skills
from passsearch.skills.selector import pick_set

# Over the original's best, for a rewrite to be worth a summary.
_GOOD = 1.2
_RECIPE_HINTS = 2
_NAME = re.compile(r"\w+-([0-9a-f]{8})-(\d{1,6}|summary|proof)")
_ROLES: dict[str, Role] = {"summary": "summary", "proof": "proof"}


class Planner:
    def __init__(self, tree: Tree, prompter: Prompter, stem: str, skills: Skills) -> None:
        self._tree, self._prompter, self._stem, self._skills = tree, prompter, stem, skills

    @property
    def waiting(self) -> list[Node]:
        return [node for node in self._tree if node.fate == "waiting"]

    @property
    def is_unanswered(self) -> bool:
        """Whether the latest generation has had no reply at all."""
        latest = max(node.generation for node in self._tree)
        return all(node.fate == "waiting" for node in self._tree if node.generation == latest)

    def plan(self, width: int, selection: Selection) -> None:
        """Adds a generation. Its first request has no text skill, and is the others' control."""
        tree, generation = self._tree, 1 + max(node.generation for node in self._tree)
        chance, made = random.Random(generation), sum(node.role == "rewrite" for node in tree)
        recipes = brief_for(self._skills.values(), tree.original.traits).retrieved[:_RECIPE_HINTS]
        hints = [f"In the compiler, which will try it on your code too: {skill.name}." for skill, _ in recipes]
        logits = brief_for(self._skills.values(), tree.original.traits, "text").logits
        for slot in range(width):
            island = (made + slot) % ISLANDS
            parent = select(selection, list(tree), island, generation, chance)
            ordinal = next(n for n in itertools.count(1) if self._name(parent, n) not in tree.nodes)
            picked = pick_set(logits, chance) if slot else ()
            advice = [f"{self._skills[name].name}: {self._skills[name].body}" for name in picked]
            node = self._request(parent, ordinal, generation, self._prompter.rewrite(parent, hints + advice, ordinal))
            tree.save(node.replace(island=island, skills=picked))
        self._plan_lesson(generation)

    def answer(self, node: Node, reply: str, author: str, tokens: int = 0) -> Node:
        return self._tree.save(node.replace(fate="replied", reply=normalised(reply), author=author, tokens=tokens))

    def take(self, files: Sequence[ReplyFile]) -> list[ReplyFile]:
        """Returns the replies whose parent is not in the tree, or not yet. A request need not have been made here."""
        left, generation = [], 1 + max(node.generation for node in self._tree if node.fate != "waiting")
        for file in files:
            node = self._tree.nodes.get(file.name) or self._foreign(file, generation)
            if node is None:
                left.append(file)
            elif not file.reply.strip():
                warn(f"{file.file} is empty")
            elif node.fate == "waiting":
                self.answer(node, file.reply, f"the file {file.file}")
            elif node.reply != normalised(file.reply):
                warn(f"{file.file} has changed since it was imported. To try it, give it a number that is free")
        return left

    def _foreign(self, file: ReplyFile, generation: int) -> Node | None:
        if not (named := _NAME.fullmatch(file.name)):
            return None
        parents = (n for n in self._tree if n.fate == "ok" and (n.role == "summary") == (named[2] == "proof"))
        parent = next((node for node in parents if mark_of(node) == named[1]), None)
        if parent is None or (named[2] == "summary" and parent.role == "original"):
            return None
        island = len(self._tree.nodes) % ISLANDS if parent.role == "original" else parent.island
        return self._request(parent, named[2], generation, normalised(file.prompt)).replace(island=island)

    def _plan_lesson(self, generation: int) -> None:
        """A good rewrite gets a summary, and a summary a proof. A tree gives at most one skill."""
        tree = self._tree
        if any(node.role in _ROLES and node.fate == "waiting" for node in tree) or lesson_is_given(tree):
            return
        for summary in (node for node in tree if node.role == "summary" and node.fate == "ok"):
            if not tree.children(summary):
                tree.save(self._request(summary, "proof", generation, self._prompter.proof(summary.source)))
                return
        best = max((node for node in tree if node.sanitizer), key=lambda node: node.fitness, default=tree.original)
        if best.fitness >= _GOOD * tree.original.fitness and self._name(best, "summary") not in tree.nodes:
            tree.save(self._request(best, "summary", generation, self._prompter.summary(best)))

    def _request(self, parent: Node, suffix: int | str, generation: int, prompt: str) -> Node:
        name, role = self._name(parent, suffix), _ROLES.get(str(suffix), "rewrite")
        return Node(name=name, role=role, fate="waiting", parent=parent.name, generation=generation, prompt=prompt)

    def _name(self, parent: Node, suffix: int | str) -> str:
        return f"{self._stem}-{mark_of(parent)}-{suffix}"


def lesson_is_given(tree: Tree) -> bool:
    return any(node.role == "summary" and node.has_taught for node in tree)

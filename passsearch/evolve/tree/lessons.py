"""What a tree teaches the skill library: proved summaries, and how the skills in its prompts did."""

from collections import defaultdict

from passsearch.errors import PassSearchError, warn
from passsearch.evolve.endpoint.replies import advice_in
from passsearch.evolve.tree.planner import lesson_is_given
from passsearch.evolve.tree.store import Tree
from passsearch.formats.capture import Identity
from passsearch.formats.results.evolution import Node
from passsearch.formats.skill import Skill
from passsearch.search.distil import verification
from passsearch.search.learning import brief_for, train
from passsearch.search.strategies.advisor import Round
from passsearch.skills.library import MIN_GAIN, Skills, admit, editing, note_outcomes
from passsearch.skills.selector import reward

# The share of the summarised rewrite's speed that its proof must reach.
_REPRODUCED = 0.8


def is_proof_of(proof: Node, tree: Tree) -> bool:
    """Whether a fresh rewrite, made from the summary alone, shows the gain again."""
    if proof.role != "proof" or proof.fate != "ok" or not proof.measurement:
        return False
    winner = tree.nodes[tree.nodes[proof.parent].parent]
    return proof.measurement.interval[0] >= MIN_GAIN and proof.plain_speedup >= _REPRODUCED * winner.plain_speedup


def teach(tree: Tree, kernel: Identity) -> None:
    ended = [node for node in tree if node.role == "rewrite" and node.fate not in ("waiting", "replied")]
    fresh = [node for node in ended if not node.has_taught]
    proofs = [] if lesson_is_given(tree) else [node for node in tree if node.sanitizer and is_proof_of(node, tree)]
    if not (proofs or any(node.skills for node in fresh)):
        return
    try:
        with editing() as skills:
            _train(skills, tree, fresh)
            for proof in proofs[:1]:
                admit(skills, _skill(tree, proof, kernel))
    except (PassSearchError, OSError) as error:
        warn(f"the skill library learned nothing from these rewrites: {error}")
        return
    for node in (*fresh, *(tree.nodes[proof.parent] for proof in proofs[:1])):
        tree.save(node.replace(has_taught=True))


def _train(skills: Skills, tree: Tree, nodes: list[Node]) -> None:
    brief = brief_for(skills.values(), tree.original.traits, "text")
    generations: dict[int, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: len(node.skills)):
        if brief.logits.keys() >= set(node.skills):
            generations[node.generation].append(node)
    rounds: list[Round] = [
        (list(brief.logits), [list(node.skills) for node in group], [own_reward(node, tree) for node in group])
        for group in generations.values()
        if not group[0].skills
    ]
    won, tried = train(skills, brief, rounds)
    # Where no rewrite gains, the model is more likely at fault than a skill.
    note_outcomes(skills, won, tried if any(own_reward(node, tree) >= MIN_GAIN for node in nodes) else ())


def own_reward(node: Node, tree: Tree) -> float:
    """A rewrite's speed over that of the version it was given, or 0 on any failure."""
    given = tree.original if node.role == "proof" else tree.nodes[node.parent]
    return reward(node.plain_speedup / (given.plain_speedup or 1.0))


def _skill(tree: Tree, proof: Node, kernel: Identity) -> Skill:
    assert proof.measurement
    name, description, body = advice_in(tree.nodes[proof.parent].reply)
    seen = verification(kernel, proof.measurement.gpu, proof.plain_speedup)
    tags = dict.fromkeys(tree.original.traits, 1)
    return Skill(name=name, description=description, body=body, tags=tags, verified=(seen,))

"""BM25 over bags of traits."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from passsearch.formats.skill import Skill

RETRIEVED = 20
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


def bm25(documents: Sequence[Mapping[str, int]], query: Iterable[str]) -> list[float]:
    """Each document's score, from the counts of its terms."""
    holders = Counter(term for document in documents for term in document)
    rarity = {term: math.log(1 + (len(documents) - holders[term] + 0.5) / (holders[term] + 0.5)) for term in query}
    mean_length = sum(sum(document.values()) for document in documents) / max(1, len(documents)) or 1

    def score(document: Mapping[str, int]) -> float:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * sum(document.values()) / mean_length)
        counts = ((weight, document.get(term, 0)) for term, weight in rarity.items())
        return sum(weight * count * (_SATURATION + 1) / (count + damping) for weight, count in counts)

    return list(map(score, documents))


def retrieve(skills: Iterable[Skill], traits: Sequence[str], scope: str) -> list[tuple[Skill, float]]:
    """The best matches first, each with its score over the best one's."""
    active = [skill for skill in skills if skill.scope == scope and not skill.retired]
    scores = bm25([skill.tags for skill in active], traits)
    ranked = sorted(zip(active, scores, strict=True), key=lambda pair: -pair[1])[:RETRIEVED]
    return [(skill, score / ranked[0][1]) for skill, score in ranked if score > 0]

"""A recipe as a change that fits other kernels, its parts, and words for them."""

from collections import defaultdict
from collections.abc import Iterable

from passsearch.formats.named import Named
from passsearch.formats.recipe import Recipe
from passsearch.formats.skill import Change
from passsearch.transforms.registry import all_transforms, launched_block, steps_of


def change_of(recipe: Recipe) -> Change:
    lessons = (step.lesson(launched_block(recipe) or (1, 1, 1)) for step in steps_of(recipe))
    return Change.of(filter(None, lessons), vendor=recipe.route == "vendor")


def lessons_by_topic(change: Change) -> dict[str, list[Named]]:
    """Without those of a transform that is not installed."""
    topics = defaultdict(list)
    for lesson in change.lessons:
        if kind := all_transforms().get(lesson.name):
            topics[kind.topic(lesson.options)].append(lesson)
    return topics


def split(change: Change) -> list[Change]:
    """Each topic alone. The vendor route has just one part."""
    return [change] if change.vendor else list(map(Change.of, lessons_by_topic(change).values()))


def join(changes: Iterable[Change]) -> Change:
    parts = list(changes)
    return Change.of((lesson for part in parts for lesson in part.lessons), any(part.vendor for part in parts))


def describe(change: Change) -> str:
    lessons = (lesson for found in lessons_by_topic(change).values() for lesson in found)
    words = (all_transforms()[lesson.name].lesson_words(lesson) for lesson in lessons)
    return ", ".join(filter(None, ("vendor PTX" * change.vendor, *words)))

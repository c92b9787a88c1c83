"""Recipes in words."""

from passsearch.formats.recipe import Recipe
from passsearch.transforms.registry import by_transform, steps_of


def describe_recipe(recipe: Recipe) -> str:
    briefs = (kind.brief(steps) for kind, steps in by_transform(steps_of(recipe)).items())
    return ", ".join(filter(None, ("vendor PTX" * (recipe.route == "vendor"), *briefs)))


def recipe_sentences(recipe: Recipe) -> list[str]:
    route = ["Keeps the PTX of the project's own compiler."] * (recipe.route == "vendor")
    groups = by_transform(steps_of(recipe)).items()
    return [*route, *(sentence for kind, steps in groups for sentence in kind.sentences(steps, recipe.route))]


def recipe_advice(recipe: Recipe) -> list[str]:
    return [advice for step in steps_of(recipe) if (advice := step.advice())]

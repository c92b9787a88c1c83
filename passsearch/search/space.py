"""The recipes that are worth trying for one target, from the choices that the transforms offer."""

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from passsearch.evaluate.builder import Traits
from passsearch.evaluate.targets import Target
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_BLOCK_THREADS
from passsearch.formats.recipe import Recipe, Route
from passsearch.formats.skill import Change
from passsearch.guard.admission import launched
from passsearch.skills.changes import lessons_by_topic
from passsearch.transforms.choices import Choice, Generality, Opening, Situation, Survey, in_turns
from passsearch.transforms.registry import (
    all_transforms,
    launch_maps,
    launched_block,
    recipe_of,
    steps_of,
)
from passsearch.transforms.transform import Steps, Transform

# Of PolyBench's kernels, nearly all have most of their gain within so many starts.
_FIRST_TURN = 32
_FIRST = Generality.FEW_SIZES, Generality.ALL_SIZES, Generality.MANY_SIZES


class Mutation(NamedTuple):
    weight: float
    apply: Callable[[Recipe, random.Random], Recipe]


def topic_of(step: Transform) -> str:
    return step.topic(step.stored.options)


def changed(recipe: Recipe, values: Mapping[str, Steps]) -> Recipe:
    """With these steps in place of all of their topics'."""
    kept = (step for step in steps_of(recipe) if topic_of(step) not in values)
    return recipe_of(recipe.route, (*kept, *itertools.chain(*values.values())))


def with_steps(recipe: Recipe, steps: Iterable[Transform]) -> Recipe:
    return changed(recipe, _by_topic(steps))


def _repicked(choice: Choice, recipe: Recipe, chance: random.Random) -> Recipe:
    """With any of the choice's values. If the block changes, the other steps keep their meaning."""
    picked = changed(recipe, {choice.topic: chance.choice(choice.values)})
    old, new = launched_block(recipe), launched_block(picked)
    if not (old and new) or old == new:
        return picked
    return recipe_of(picked.route, (step.for_block(old, new) for step in steps_of(picked)))


def _by_topic(steps: Iterable[Transform]) -> dict[str, Steps]:
    topics: dict[str, Steps] = {}
    for step in steps:
        topics[topic_of(step)] = (*topics.get(topic_of(step), ()), step)
    return topics


def _offered(target: Target, traits: Traits, route: Route, block: Dim3) -> list[Choice]:
    launches = [sample.recording.launch for sample in target.samples]
    arch, bounds = target.kernel.identity.arch, traits.allows_register_bounds
    situation = Situation(
        arch, block, launches, traits.summary, bounds, traits.mlir_pipelines, target.kernel.capture.arithmetic
    )
    suitable = (kind for kind in all_transforms().values() if route in kind.ROUTES)
    return [
        choice
        for kind in suitable
        for choice in kind.choices(
            replace(situation, survey=traits.surveys.get(kind.NAME, Survey()), promises=target.promises)
        )
    ]


def plain_recipes(target: Target, traits: Traits) -> list[Recipe]:
    """The LLVM route's plainest, with each value that must be seen to agree with the baseline. Some are inexact."""
    if traits.llvm_obstacle:
        return []
    options = (c.values if c.must_agree else c.values[:1] for c in _offered(target, traits, "llvm", target.block))
    return [recipe_of("llvm", itertools.chain(*values)) for values in itertools.product(*options)]


def as_promised(recipes: Iterable[Recipe], target: Target, traits: Traits) -> list[Recipe]:
    """With the steps of the promises that are in force now, and of no others."""
    kinds = [kind for kind in all_transforms().values() if kind.IS_PROMISE]
    offered = {choice.topic: choice.values[0] for choice in _offered(target, traits, "llvm", target.block)}
    return [
        changed(recipe, {kind.NAME: offered.get(kind.NAME, ()) * (recipe.route in kind.ROUTES) for kind in kinds})
        if any(kind.NAME in offered for kind in kinds) or any(step.IS_PROMISE for step in steps_of(recipe))
        else recipe
        for recipe in recipes
    ]


class Space:
    def __init__(
        self,
        target: Target,
        traits: Traits,
        agreeing: Sequence[Recipe],
        declared: Sequence[Recipe] = (),
        with_vendor: bool = True,
        barred: Collection[str] = (),
    ) -> None:
        """`agreeing` are the plain recipes that gave the baseline's results; with none, LLVM is of no use.

        No recipe has a step of the `barred` topics.
        """
        self._target, self._with_vendor = target, with_vendor
        self.declared, self.llvm, self.summary = declared, next(iter(agreeing), None), traits.summary
        # Other block shapes are left to the LLVM route, where that is of use.
        self._vendor_traits = replace(traits, summary=replace(traits.summary, free_axes="")) if agreeing else traits
        self._vendor_choices = _offered(target, self._vendor_traits, "vendor", target.block)
        self.vendor = recipe_of("vendor", (step for choice in self._vendor_choices for step in choice.values[0]))
        self._choices: dict[str, Choice] = {}
        offered = _offered(target, traits, "llvm", target.block) if agreeing else ()
        for choice in (choice for choice in offered if choice.topic not in barred):
            seen = dict.fromkeys(self._steps(recipe, choice.topic) for recipe in agreeing if choice.must_agree)
            self._choices[choice.topic] = replace(choice, values=list(seen) or choice.values)
        # How many values each has that can vary.
        self.sizes = {topic: len(choice.values) for topic, choice in self._choices.items() if len(choice.values) > 1}

    def recipe(self, picks: Mapping[str, int]) -> Recipe:
        return changed(self.llvm or self.vendor, {topic: self._choices[topic].values[n] for topic, n in picks.items()})

    def picks(self, recipe: Recipe) -> dict[str, int]:
        """The choices nearest to a recipe."""
        own = {topic: set(steps) for topic, steps in _by_topic(steps_of(recipe)).items()}
        return {
            topic: next((n for n, steps in enumerate(self._choices[topic].values) if set(steps) == own.get(topic)), 0)
            for topic in self.sizes
        }

    def fits(self, recipe: Recipe) -> bool:
        """Whether the recipe's shape divides the most telling launch, and the GPU has room for its steps."""
        launch = launched(launch_maps(recipe), self._target.samples[0].recording.launch)
        if not launch or math.prod(launch.block) > MAX_BLOCK_THREADS:
            return False
        return all(step.has_room(launch.block, self._target.kernel.identity.arch) for step in steps_of(recipe))

    def first_turn(self) -> list[Recipe]:
        """What a search tries before it invents anything, and before its time can run out."""
        fitting = filter(self.fits, in_turns(self.declared, self.starts()))
        return list(itertools.islice(fitting, _FIRST_TURN))

    def starts(self) -> Iterator[Recipe]:
        """Recipes that often win, the likeliest first."""
        openings = [opening for choice in self._choices.values() for opening in choice.openings]
        common = sorted((opening for opening in openings if opening.turn is not None), key=lambda o: o.turn or 0)
        firsts = [Opening((), generality) for generality in _FIRST if self.llvm]
        vendor = [(), *(opening.steps for choice in self._vendor_choices for opening in choice.openings)]
        rare = ([opening for opening in choice.openings if opening.turn is None] for choice in self._choices.values())
        lanes = (
            map(self._opened, (*firsts, *common)),
            map(self._opened, in_turns(*rare)),
            map(partial(with_steps, self.vendor), vendor if self._with_vendor else ()),
        )
        return in_turns(*lanes)

    @property
    def mutations(self) -> dict[str, Mutation]:
        """Of a recipe on the LLVM route."""
        found = {
            topic: Mutation(self._choices[topic].weight, partial(_repicked, self._choices[topic]))
            for topic in self.sizes
        }
        own = (choice for choice in self._choices.values() if choice.mutate)
        return found | {f"within {c.topic}": Mutation(c.mutation_weight, partial(self._mutated, c)) for c in own}

    def varied(self, recipe: Recipe, chance: random.Random) -> Recipe:
        """Of a recipe on another route: with another value of one choice that suits the block it is launched with."""
        choices = _offered(self._target, self._vendor_traits, "vendor", launched_block(recipe) or self._target.block)
        suitable = (c for c in choices if all(recipe.route in step.ROUTES for steps in c.values for step in steps))
        if not (open_choices := [choice for choice in suitable if len(choice.values) > 1]):
            return recipe
        choice = chance.choice(open_choices)
        return _repicked(choice, recipe, chance)

    def on_llvm(self, recipe: Recipe) -> Recipe:
        return with_steps(self.llvm, steps_of(recipe)) if self.llvm else recipe

    def adopting(self, changes: Iterable[Change], recipe: Recipe) -> Recipe:
        """With skills' lessons. Each is fitted to the kernel, and left out where the kernel cannot take it."""
        for change in changes:
            recipe = self.vendor if change.vendor or not self.llvm else recipe
            choices = self._choices.values() if recipe.route == "llvm" else self._vendor_choices
            for topic, lessons in lessons_by_topic(change).items():
                kind, offered = (
                    all_transforms()[lessons[0].name],
                    next((c.values for c in choices if c.topic == topic), ()),
                )
                if recipe.route in kind.ROUTES:
                    adoptions = kind.adoptions(lessons, offered, launched_block(recipe) or self._target.block)
                    recipe = next(filter(self.fits, (changed(recipe, {topic: steps}) for steps in adoptions)), recipe)
        return recipe

    def _opened(self, opening: Opening) -> Recipe:
        assert self.llvm
        favourites = {topic: c.favourites[opening.generality] for topic, c in self._choices.items() if c.favourites}
        return changed(self.llvm, favourites | _by_topic(opening.steps))

    def _mutated(self, choice: Choice, recipe: Recipe, chance: random.Random) -> Recipe:
        assert choice.mutate
        return changed(recipe, {choice.topic: choice.mutate(self._steps(recipe, choice.topic), chance)})

    @staticmethod
    def _steps(recipe: Recipe, topic: str) -> Steps:
        return _by_topic(steps_of(recipe)).get(topic, ())

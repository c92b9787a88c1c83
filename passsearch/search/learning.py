"""The skill library's part in a search: it briefs each target, and learns from the outcome."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from passsearch.analysis.summary import KernelSummary
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError, PassSearchError, warn
from passsearch.evaluate.replayed import Workers
from passsearch.evaluate.targets import Target
from passsearch.formats.manifest import Manifest
from passsearch.formats.skill import Skill
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.resources import Resources, measure_resources
from passsearch.search.campaign import Campaign
from passsearch.search.distil import as_skill, distil, verification
from passsearch.search.strategies.advisor import Round
from passsearch.skills.library import MIN_GAIN, Skills, admit, editing, note_outcomes, usable_skills
from passsearch.skills.retrieval import retrieve
from passsearch.skills.selector import Brief, gradient, trained
from passsearch.skills.traits import kernel_traits
from passsearch.workspace import Workspace

_AT_ONCE = 16


def characterise(
    workspace: Workspace, target: Target, summary: KernelSummary
) -> tuple[tuple[str, ...], Resources | None]:
    kernel = target.kernel
    ptx = UnitCode.load(workspace, kernel.capture).ptx.subset([kernel.code.mangled])
    try:
        resources = measure_resources(Assembler.of(workspace, kernel.capture), ptx, kernel.code.mangled)
    except CompileError:
        resources = None
    return kernel_traits(ptx, kernel.identity.arch, target.samples[0].recording.launch, summary, resources), resources


def brief_for(skills: Iterable[Skill], traits: tuple[str, ...], scope: str = "recipe") -> Brief:
    return Brief(traits, tuple(retrieve(skills, traits, scope)))


def train(skills: Skills, brief: Brief, rounds: Sequence[Round]) -> tuple[set[str], set[str]]:
    """One REINFORCE step. Returns the skills in sets that beat their control, and all that were tried."""
    logits = brief.logits
    moves = dict.fromkeys(logits, 0.0)
    for offered, sets, rewards in rounds:
        for name, move in gradient({name: logits[name] for name in offered}, sets, rewards).items():
            moves[name] += move
    for name in moves.keys() & skills.keys():
        skills[name] = trained(skills[name], brief.traits, moves[name])
    gains = [
        (name, reward >= MIN_GAIN * rewards[0] and reward > 0)
        for _, sets, rewards in rounds
        for picked, reward in zip(sets, rewards, strict=True)
        for name in picked
    ]
    return {name for name, has_won in gains if has_won}, {name for name, _ in gains}


class SkillLearning:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._skills = workspace, usable_skills()
        self._briefs: dict[str, Brief] = {}

    def brief(self, campaign: Campaign) -> Brief:
        traits, _ = characterise(self._workspace, campaign.target, campaign.traits.summary)
        surveyed = (trait for survey in campaign.traits.surveys.values() for trait in survey.traits)
        brief = self._briefs[campaign.target.key] = brief_for(self._skills.values(), (*traits, *surveyed))
        return brief

    def learn(
        self, campaigns: Sequence[Campaign], rounds: Mapping[str, Sequence[Round]], manifest: Manifest, workers: Workers
    ) -> None:
        """A failure here costs only the lesson."""
        try:
            # Not a `with` block: after Ctrl-C, these threads end only once Ray has shut down.
            pool = ThreadPoolExecutor(_AT_ONCE)
            lessons = list(pool.map(partial(self._new_skills, manifest, workers), campaigns))
            pool.shutdown()
            with editing() as skills:
                winners, losers = set[str](), set[str]()
                for campaign, found in zip(campaigns, lessons, strict=True):
                    key = campaign.target.key
                    won, tried = train(skills, self._briefs[key], rounds.get(key, ()))
                    # A kernel that nothing helps says nothing against a skill.
                    winners, losers = winners | won, losers | (tried if found else set())
                note_outcomes(skills, winners, losers)
                for skill in (skill for found in lessons for skill in found):
                    admit(skills, skill)
        except (PassSearchError, OSError) as error:
            warn(f"the skill library learned nothing from this search: {error}")

    def _new_skills(self, manifest: Manifest, workers: Workers, campaign: Campaign) -> list[Skill]:
        target = campaign.target
        entry = manifest.entry_for(target.kernel.identity)
        variants = (variant for variant in (entry.variants if entry else ()) if variant.recipe.block == target.block)
        winner = next((variant for variant in variants if variant.evidence.kind == "measured"), None)
        if not winner or (winner.evidence.speedup or 0) < MIN_GAIN:
            return []
        found = distil(winner.recipe, campaign.space, campaign.evaluator(workers).try_thoroughly)
        traits, gpu = self._briefs[target.key].traits, workers.gpu_name(target)
        return [as_skill(change, traits, verification(target.kernel.identity, gpu, gain)) for change, gain in found]

"""One kernel's evolution: replies become checked, timed and tuned rewrites, and the best becomes a patch."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from passsearch.compile.sandbox import Sandbox
from passsearch.errors import CompileError, DeclinedError, PassSearchError, UsageError
from passsearch.evaluate.measurer import ExecutorFactory
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.evaluate.targets import Target, find_targets
from passsearch.evolve.checks.examiner import Failure
from passsearch.evolve.checks.examiners import Examiners
from passsearch.evolve.checks.hazards import Hazards
from passsearch.evolve.declines import declined_steps
from passsearch.evolve.endpoint.prompts import Prompter
from passsearch.evolve.endpoint.replies import CutOffError, advice_in, source_in
from passsearch.evolve.endpoint.tuning import Groundwork
from passsearch.evolve.inner_search import InnerSearch, SharingBuilder
from passsearch.evolve.source.compiler import Compiled, RewriteCompiler
from passsearch.evolve.source.definition import as_bytes
from passsearch.evolve.source.patching import edits_of, save_result
from passsearch.evolve.source.units import compile_pool
from passsearch.evolve.tree.lessons import is_proof_of, teach
from passsearch.evolve.tree.planner import Planner
from passsearch.evolve.tree.store import Tree, folder_of, stem_of
from passsearch.formats.blobs import digest
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.manifest import Manifest, Variant
from passsearch.formats.results.evolution import ORIGINAL, Features, Measurement, Node, Result
from passsearch.replay.gpu_executor import GpuExecutor
from passsearch.skills import library
from passsearch.skills.traits import kernel_traits

# A rewrite is promising with this much of the speed of the best untuned one. So many are tuned at a time.
_PROMISING, _PROMOTED = 0.8, 2


@dataclass(frozen=True)
class EvolveOptions:
    rtol: float = 0.0
    # For the inner search of the original, and of each promising rewrite.
    seconds: float = 20.0
    command: Sequence[str] = ()
    sanitizes: bool = True
    executor: ExecutorFactory = GpuExecutor


def choose_targets(inventory: Inventory, pattern: str | None) -> list[Target]:
    """One kernel's targets. Without a pattern, those of the kernel with the most GPU time."""
    targets = find_targets(inventory, pattern)
    names = sorted({f"{bare_name(t.kernel.code.name)} in {t.kernel.identity.unit}" for t in targets})
    if pattern and len(names) > 1:
        raise UsageError(f"--kernel {pattern!r} matches {', '.join(names[:4])}. evolve takes one kernel.")
    return [target for target in targets if target.kernel == targets[0].kernel]


class Evolution(contextlib.ExitStack):
    """The GPU is needed only once there are replies."""

    def __init__(
        self,
        inventory: Inventory,
        targets: Sequence[Target],
        manifest: Manifest,
        options: EvolveOptions,
        observe: Callable[[Node], None],
    ) -> None:
        super().__init__()
        self._workspace, self._targets, self._kernel = inventory.workspace, targets, targets[0].kernel
        self._inventory, self._manifest, self._options, self._observe = inventory, manifest, options, observe
        self._recording, identity = targets[0].samples[0].recording, self._kernel.identity
        self.folder, self.stem = folder_of(self._workspace, identity, options.rtol), stem_of(identity)
        self._skills = library.usable_skills()
        with contextlib.ExitStack() as opened:
            self.tree = opened.enter_context(contextlib.closing(Tree(self.folder)))
            builder = SharingBuilder(
                self._workspace, [self._kernel], inventory.captures, min(16, len(os.sched_getaffinity(0)))
            )
            self._builder = opened.enter_context(contextlib.closing(builder))
            self._sandbox = opened.enter_context(contextlib.closing(Sandbox()))
            self._compiler = RewriteCompiler(inventory, self._kernel, options.command, self._sandbox)
            self._summary = self._builder.traits(identity.key).summary
            self._original, definition = self._compiler.original(), self._compiler.definition
            root = self.tree.nodes.get(ORIGINAL) or Node(name=ORIGINAL, role="original", fate="ok")
            root = root.replace(source=definition.source, **self._describe(self._original))
            self.tree.save(root if root.measurement else self._with_declines(root, self._kernel))
            groundwork = Groundwork.of(inventory, targets[0], manifest, self._builder)
            prompter = Prompter(
                self.tree,
                self._compiler.parts,
                self._instances(),
                self._recording,
                self._summary,
                options.rtol,
                groundwork,
            )
            self.planner = Planner(self.tree, prompter, self.stem, self._skills)
            self.push(opened.pop_all())

    def replay(self) -> Measurement:
        """Of the original. It fails for a kernel or a host that cannot judge a rewrite."""
        for instance in self._compiler.recorded_instances():
            self._examiners.of(instance)
        timed = self._examiners.of(self._kernel).examine(self._original.candidate, is_original=True)
        if isinstance(timed, Failure):
            raise PassSearchError(f"the original does not pass its own checks: {timed.detail}. Record again.")
        return timed

    def ready(self) -> None:
        """Replays and tunes the original."""
        # Every run goes on with it, since `tune` may have found more meanwhile.
        self.keep(self._tuned(self.tree.original.replace(measurement=self.replay()), self._kernel))

    def advance(self) -> None:
        """Examines the replies that have come, then sanitizes and tunes the promising ones."""
        replied = [node for node in self.tree if node.fate == "replied"]
        with compile_pool() as pool:
            for node, compiled in pool.map(self._compile, replied):
                self.keep(self._examine(node, compiled) if compiled else node)
        proofs = [node for node in self.tree if not node.sanitizer and is_proof_of(node, self.tree)]
        passed = [node for node in map(self.promote, proofs) if node.sanitizer]
        while len(passed) < _PROMOTED and (promising := self._most_promising()):
            passed += [promising] if self.promote(promising).sanitizer else []
        if library.is_enabled():
            teach(self.tree, self._kernel.identity)

    def conclude(self) -> Result | None:
        """Checks and times the best rewrite and the tuned original afresh, and writes the patch if it wins.

        One that led by chance, or whose fresh runs were disturbed, makes way for the next.
        """
        result, winning = None, MIN_SPEEDUP * self.tree.original.fitness
        finalists = (node for node in self.tree if node.sanitizer and node.fate == "ok")
        for node in sorted(finalists, key=lambda node: -node.fitness):
            if self.promote(node, tunes=False).fate == "ok":
                result = self._result(self.tree.nodes[node.name])
                if result or node.fitness < winning:
                    break
        save_result(self.folder, result, (part.definition for part in self._compiler.parts), self._workspace.root)
        return result

    @cached_property
    def _examiners(self) -> Examiners:
        options, hazards = self._options, Hazards(self.folder / "hazards")
        examiners = Examiners(
            self._inventory, self._kernel, options.rtol, options.executor, self._builder, self._sandbox, hazards
        )
        self.callback(examiners.executor.close)
        examiners.check_device()
        return examiners

    @cached_property
    def _inner(self) -> InnerSearch:
        gpu, rtol = self._examiners.executor, self._options.rtol
        self._workspace.create()
        inner = InnerSearch(self._workspace, self.folder, self._targets[0], self._builder, gpu, rtol)
        self.callback(inner.close)
        return inner

    def keep(self, node: Node) -> Node:
        self._observe(self.tree.save(node))
        return node

    def _compile(self, node: Node) -> tuple[Node, Compiled | None]:
        started = time.perf_counter()
        try:
            if node.role == "summary":
                name, _, body = advice_in(node.reply)
                return node.replace(fate="ok", source=f"{name}: {body}"), None
            node = node.replace(source=source_in(node.reply, self._compiler.definition.name))
            compiled = self._compiler.alone(node.source)
        except (DeclinedError, CompileError) as error:
            return _failed(node, error), None
        return node.replace(seconds=time.perf_counter() - started, **self._describe(compiled)), compiled

    def _examine(self, node: Node, compiled: Compiled) -> Node:
        twins = [other for other in self.tree if other.code == node.code and other.name != node.name]
        # One that has yet to meet the other units may fail there, where this one would not.
        settled = (t for t in twins if t.sanitizer or t.fate != "ok" or not (t.parent and self._compiler.is_shared))
        twin = next(settled, None)
        if twin and node.role != "proof":
            return node.replace(fate="repeat", detail=f"it compiles to the code of {twin.name}")
        started = time.perf_counter()
        return self._examined(node, compiled).replace(seconds=round(node.seconds + time.perf_counter() - started, 3))

    def _most_promising(self) -> Node | None:
        best = max(node.plain_speedup for node in self.tree)
        untuned = [node for node in self.tree if node.parent and not node.sanitizer]
        node = max(untuned, key=lambda node: node.plain_speedup, default=None)
        return node if node and node.plain_speedup >= _PROMISING * best else None

    def _examined(self, node: Node, compiled: Compiled) -> Node:
        if isinstance(outcome := self._examiners.examine(compiled), Failure):
            return node.replace(fate=outcome.fate, detail=outcome.detail)
        return node.replace(fate="ok", measurement=outcome[0], others=outcome[1])

    def promote(self, node: Node, tunes: bool = True) -> Node:
        """From here on the code is that of the whole units, as a build would make them."""
        try:
            compiled, kernel = self._compiler.whole(node.source)
            node = self._examined(node, compiled)
            node = node.replace(unbuilt=self._compiler.build(node.source)) if node.fate == "ok" else node
        except (DeclinedError, CompileError) as error:
            node = _failed(node, error)
        if node.fate != "ok":
            # What mends it for another unit may leave this one's code as it is, and is no repeat.
            return self.keep(node.replace(code=""))
        if node.code != compiled.fingerprint or not node.sanitizer.startswith("passed"):
            node = self._sanitized(node.replace(**self._describe(compiled)), compiled)
        if node.fate == "ok" and tunes:
            node = self._tuned(node, kernel)
        elif node.fate == "ok" and node.variant:
            node = node.replace(variant=_if_faster(self._inner.confirm(kernel, node.variant.recipe), node))
        return self.keep(node) if tunes or node.fate != "ok" else self.tree.save(node)

    def _tuned(self, node: Node, kernel: Kernel) -> Node:
        variant, note = self._inner.tune(kernel, self._options.seconds, self._manifest, self._skills.values())
        node = self._with_declines(node.replace(variant=_if_faster(variant, node) if node.parent else variant), kernel)
        return node.replace(declined=(*node.declined, f"The search notes: {note}.")) if note else node

    def _with_declines(self, node: Node, kernel: Kernel) -> Node:
        compiler, target = self._builder.compiler_of(kernel), replace(self._targets[0], kernel=kernel)
        stores = self.folder if node.parent else self._workspace.trials
        return node.replace(declined=declined_steps(compiler, target, node.traits, stores, self._sandbox))

    def _sanitized(self, node: Node, compiled: Compiled) -> Node:
        if not self._options.sanitizes:
            return node.replace(sanitizer="turned off")
        report = self._examiners.sanitize(compiled, self._original)
        if report.finding:
            return node.replace(fate="unsafe", detail=report.finding, sanitizer="")
        return node.replace(sanitizer=report.verdict)

    def _result(self, node: Node) -> Result | None:
        assert node.measurement
        root, definition = self.tree.original, self._compiler.definition
        # If the original's variant cannot be confirmed again, the rewrite must still beat its earlier figure.
        tuned = root.variant
        rival = (self._inner.confirm(self._kernel, tuned.recipe) or tuned).evidence if tuned else None
        least = ((node.variant and node.variant.evidence.interval) or node.measurement.interval)[0]
        gain = node.fitness / ((rival and rival.speedup) or 1.0)
        if gain < MIN_SPEEDUP or least <= ((rival and rival.interval) or (1.0, 1.0))[1]:
            return None
        return Result(
            kernel=self._kernel.identity,
            rewritten=self._compiler.whole(node.source)[1].identity,
            node=node.name,
            author=node.author,
            file=str(definition.path.relative_to(self._workspace.root)),
            file_digest=digest(as_bytes(definition.contents)),
            source=node.source,
            edits=edits_of(self._compiler.splices(node.source), self._workspace.root),
            others=node.others,
            unbuilt=node.unbuilt,
            plain=node.measurement,
            sanitizer=node.sanitizer,
            variant=node.variant,
            original_tuned=rival,
            gain=round(gain, 3),
            rtol=self._options.rtol,
        )

    def _instances(self) -> list[str]:
        return [self._kernel.code.name, *self._compiler.instances()]

    def _describe(self, compiled: Compiled) -> dict[str, Any]:
        resources, arch = compiled.resources, self._kernel.identity.arch
        features = Features(
            registers=resources.registers,
            shared_bytes=resources.shared,
            spill_bytes=resources.spill_stores,
            instructions=len(re.findall(r"^[ \t]*[@a-z].*;", compiled.ptx, re.MULTILINE)),
        )
        traits = kernel_traits(compiled.ptx, arch, self._recording.launch, self._summary, resources)
        return {"code": compiled.fingerprint, "features": features, "traits": traits}


def _failed(node: Node, error: PassSearchError) -> Node:
    fate = {CutOffError: "cut-off", CompileError: "compile-error"}.get(type(error), "refused")
    # A compiler names the file's whole path, which the model has no use for.
    return node.replace(fate=fate, detail=re.sub(r"/\S*/", "", str(error)) if fate == "compile-error" else str(error))


def _if_faster(variant: Variant | None, node: Node) -> Variant | None:
    return variant if variant and (variant.evidence.speedup or 0) >= MIN_SPEEDUP * node.plain_speedup else None

"""Checks every recorded kernel that a rewrite changes, on one GPU."""

from passsearch.compile.sandbox import Sandbox
from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evaluate.measurer import ExecutorFactory
from passsearch.evaluate.targets import find_targets
from passsearch.evolve.checks.examiner import Examiner, Failure
from passsearch.evolve.checks.hazards import Hazards
from passsearch.evolve.checks.sanitizer import Report, Sanitizer, find_sanitizer
from passsearch.evolve.inner_search import SharingBuilder
from passsearch.evolve.source.compiler import Changed, Compiled
from passsearch.formats.capture import Identity, capability
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.results.evolution import Measurement, OtherKernel


class Examiners:
    def __init__(
        self,
        inventory: Inventory,
        kernel: Kernel,
        rtol: float,
        factory: ExecutorFactory,
        builder: SharingBuilder,
        sandbox: Sandbox,
        hazards: Hazards,
    ) -> None:
        self._workspace, self._kernel, self._rtol, self._sandbox = inventory.workspace, kernel, rtol, sandbox
        self._targets = [t for t in find_targets(inventory, None) if t.kernel.identity.arch == kernel.identity.arch]
        self.executor = factory(self._workspace, [s.recording for target in self._targets for s in target.samples])
        self._builder, self._hazards = builder, hazards
        self._opened: dict[Identity, Examiner] = {}
        self._originals: dict[Identity, Measurement | Failure] = {}

    def check_device(self) -> None:
        (name, number), arch = self.executor.device(), self._kernel.identity.arch
        if number != capability(arch):
            raise PassSearchError(f"the kernel was recorded for {arch}, and this host's {name} is sm_{number}.")

    def of(self, kernel: Kernel) -> Examiner:
        """Raises DeclinedError for a kernel whose rewrites cannot be judged."""
        if kernel.identity not in self._opened:
            same = [target for target in self._targets if target.kernel.identity == kernel.identity]
            # Several objects can hold one kernel.
            targets = [target for target in same if target.kernel == same[0].kernel]
            compiler = self._builder.compiler_of(targets[0].kernel)
            self._opened[kernel.identity] = Examiner(
                self._workspace, targets, compiler, self.executor, self._rtol, self._sandbox, self._hazards
            )
        return self._opened[kernel.identity]

    def examine(self, compiled: Compiled) -> tuple[Measurement, list[OtherKernel]] | Failure:
        if isinstance(own := self.of(self._kernel).examine(compiled.candidate), Failure):
            return own
        others = []
        for other in compiled.others:
            try:
                outcome = self._examine_other(other)
            except DeclinedError as error:
                return Failure("refused", f"it changes another kernel, and {error}")
            if isinstance(outcome, Failure):
                return Failure(outcome.fate, _placed(other, outcome.detail))
            others.append(OtherKernel(kernel=other.kernel.identity, measurement=outcome))
        return own, others

    def sanitize(self, compiled: Compiled, original: Compiled) -> Report:
        if not (program := find_sanitizer(compiled.assembler)):
            return Report("", "not installed")

        def check(kernel: Kernel, after: Compiled, before: Compiled) -> Report:
            return Sanitizer(program, self._workspace, after.assembler).check(after, before, *self.of(kernel).launches)

        own = check(self._kernel, compiled, original)
        for other in () if own.finding else compiled.others:
            if other.before and other.after and (finding := check(other.kernel, other.after, other.before).finding):
                return Report(_placed(other, finding), "")
        return own

    def _examine_other(self, other: Changed) -> Measurement | Failure | None:
        """Its original goes first, so that no rewrite is blamed for a case on which that races."""
        if not (other.before and other.after):
            return None
        examiner, identity = self.of(other.kernel), other.kernel.identity
        if identity not in self._originals:
            self._originals[identity] = examiner.examine(other.before.candidate, is_original=True)
        if isinstance(original := self._originals[identity], Failure):
            return Failure("refused", f"the original does not pass its own checks: {original.detail}")
        return examiner.examine(other.after.candidate)


def _placed(other: Changed, detail: str) -> str:
    return f"in {bare_name(other.kernel.code.name)} of {other.kernel.capture.unit}, {detail}"

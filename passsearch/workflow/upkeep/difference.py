"""What changed between two manifests, in words."""

from collections.abc import Iterator

from passsearch.formats.manifest import Entry, Evidence, Manifest, Variant
from passsearch.transforms.words import describe_recipe
from passsearch.workflow.checking import title
from passsearch.wrap.matching import toolchain_change


def describe_difference(old: Manifest, new: Manifest) -> Iterator[str]:
    if old.root != new.root:
        yield f"The project root is {new.root}, not {old.root}."
    for before, after in _paired(old, new):
        if before == after:
            continue
        kernel = next(entry.kernel for entry in (after, before) if entry)
        state = "changed" if before and after else "added" if after else "removed"
        yield f"{title(kernel)}, {kernel.arch}: {state}"
        if before and after and before.kernel.hash != after.kernel.hash:
            yield "  the kernel's own code has changed"
        if before and after and before.configuration != after.configuration:
            yield "  the build's macros or arithmetic flags have changed"
        yield from (f"  {line}" for line in _variant_lines(*(e.variants if e else () for e in (before, after))))


def _paired(old: Manifest, new: Manifest) -> Iterator[tuple[Entry | None, Entry | None]]:
    """Entries for the same code, and then those for the same kernel."""
    unpaired = {entry.kernel: entry for entry in old.entries}
    same = [unpaired.pop(entry.kernel, None) for entry in new.entries]
    for before, after in zip(same, new.entries, strict=True):
        namesakes = (key for key, entry in unpaired.items() if _place(entry) == _place(after))
        key = None if before else next(namesakes, None)
        yield unpaired.pop(key) if key else before, after
    yield from ((entry, None) for entry in unpaired.values())


def _place(entry: Entry) -> tuple[str, ...]:
    return entry.kernel.unit, entry.kernel.name, entry.kernel.arch, entry.configuration


def _variant_lines(old: tuple[Variant, ...], new: tuple[Variant, ...]) -> Iterator[str]:
    before, after = ({variant.recipe.key: variant for variant in variants} for variants in (old, new))
    for key, variant in after.items():
        if key not in before:
            yield f"+ {describe_recipe(variant.recipe)}: {_evidence(variant.evidence)}"
        elif variant != before[key]:
            yield f"~ {describe_recipe(variant.recipe)}: {'; '.join(_changes(before[key], variant))}"
    for key, variant in before.items():
        if key not in after:
            yield f"- {describe_recipe(variant.recipe)}: {_evidence(variant.evidence)}"
    if [key for key in before if key in after] != [key for key in after if key in before]:
        yield "its variants are tried in another order"


def _changes(old: Variant, new: Variant) -> Iterator[str]:
    if old.evidence != new.evidence:
        was, now = _evidence(old.evidence), _evidence(new.evidence)
        yield f"{now}, confirmed again" if was == now else f"{now} (it was {was})"
    if change := toolchain_change(old.toolchain, new.toolchain):
        yield change
    if old.toolchain.compiler != new.toolchain.compiler:
        yield f"the compiler is {new.toolchain.compiler}, not {old.toolchain.compiler}"
    if old.toolchain.llvm != new.toolchain.llvm:
        yield f"LLVM is {new.toolchain.llvm}, not {old.toolchain.llvm}"
    if old.ptx_hash != new.ptx_hash:
        yield "it compiles to other code"
    if old.guard != new.guard:
        yield "its guard has changed"


def _evidence(evidence: Evidence) -> str:
    if evidence.kind == "measured":
        return f"{evidence.speedup or 0:.2f}x on {evidence.gpu}, {evidence.tolerance or 'bit-exact'}"
    gain = f" at about {evidence.speedup:g}x" if evidence.speedup else ""
    return ", ".join(filter(None, (f"{evidence.kind}{gain}", "unconfirmed", str(evidence.tolerance))))

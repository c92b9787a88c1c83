"""ptxas rounds `a * b * 0.5f` once, not twice. That shows where `a * b` is denormal or overflows."""

import re
import struct
from collections.abc import Sequence

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value
from passsearch.transforms.choices import Choice, Situation, Survey
from passsearch.transforms.transform import Entry, GivenTransform, Stage

_SCALES = (0.125, 0.25, 0.5, 2.0, 4.0, 8.0)
_LITERALS = {f"0f{struct.pack('>f', sign * scale).hex().upper()}" for scale in _SCALES for sign in (1, -1)}
_PRODUCT = re.compile(r"\bmul\.rn((?:\.ftz)?\.f32\s+(%\w+), (%\w+), (%?\w+);)")


class ScaledProducts(GivenTransform):
    NAME = "scaled-products"
    SUMMARY = "Rounds a product times a small power of two once, as ptxas does in the baseline."
    STAGE = Stage.PTX

    def edit(self, entry: Entry) -> None:
        """ptxas joins only products that name no rounding. Every sum still names one, so none is fused."""
        products = {found[2]: found for found in _PRODUCT.finditer(entry.body)}
        pairs = ((name, found[3]) for name, found in products.items() if found[4] in _LITERALS and found[3] in products)
        joined = {name for pair in pairs for name in pair}
        entry.body = _PRODUCT.sub(lambda found: f"mul{found[1]}" if found[2] in joined else found[0], entry.body)

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        module, _ = ir.open()
        module.run("function(instcombine<no-verify-fixpoint>)")
        return Survey(((cls().stored,),) * any(map(_is_scaled_product, module.instructions)))

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        is_open = situation.survey.offers and situation.arithmetic.fused_multiply_add
        return [Choice(cls.NAME, [(cls(),), ()], must_agree=True)] if is_open else []


def _is_scaled_product(value: Value) -> bool:
    if value.op != Op.FMUL or value.type.kind != TypeKind.FLOAT:
        return False
    product, scale = value.operands
    return product.op == Op.FMUL and abs(scale.number or 0) in _SCALES

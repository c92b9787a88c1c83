"""Sums of products of symbols. A form is affine in an index if the index's factor is free of indices."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from passsearch.formats.guard import Slot


class Symbol(NamedTuple):
    """A special register by its name, an argument by its slot and bits, a loop's turn from 0, or any other value."""

    kind: Literal["register", "argument", "turn", "value"]
    key: str | tuple[Slot, int] | int


Product = tuple[Symbol, ...]


@dataclass(frozen=True)
class Form:
    # Sorted, and with no factor of 0, so equal forms compare equal.
    terms: tuple[tuple[Product, int], ...] = ()

    @classmethod
    def of(cls, value: int | Symbol) -> Self:
        return cls.summed([((), value) if isinstance(value, int) else ((value,), 1)])

    @classmethod
    def summed(cls, terms: Iterable[tuple[Product, int]]) -> Self:
        factors = Counter[Product]()
        for product, factor in terms:
            factors[tuple(sorted(product))] += factor
        return cls(tuple(sorted(term for term in factors.items() if term[1])))

    def __add__(self, other: "Form") -> "Form":
        return Form.summed((*self.terms, *other.terms))

    def __sub__(self, other: "Form") -> "Form":
        return self + other * Form.of(-1)

    def __mul__(self, other: "Form") -> "Form":
        return Form.summed(((*p, *q), a * b) for p, a in self.terms for q, b in other.terms)

    @property
    def symbols(self) -> set[Symbol]:
        return {symbol for product, _ in self.terms for symbol in product}

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(factor for _, factor in self.terms)

    def stride(self, symbol: Symbol) -> "Form | None":
        """What one more of the symbol adds. None if that depends on the symbol itself."""
        if any(product.count(symbol) > 1 for product, _ in self.terms):
            return None
        return Form.summed((tuple(s for s in p if s != symbol), factor) for p, factor in self.terms if symbol in p)

    def given(self, values: Mapping[Symbol, int]) -> "Form":
        return Form.summed(
            (tuple(s for s in product if s not in values), factor * math.prod(values.get(s, 1) for s in product))
            for product, factor in self.terms
        )

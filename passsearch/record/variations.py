"""What changed from launch to launch, over all of a run's processes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from passsearch.formats.results.profile import Bits, Variation


def merged_variations(
    profiles: Iterable[dict[str, Any]], keys_of: Callable[[str], Sequence[str]]
) -> tuple[Variation, ...]:
    """Kernels that share a symbol share their variation, unless their arguments' sizes differ."""
    merged: dict[tuple[object, ...], Variation] = {}
    for row in (row for profile in profiles for row in profile.get("variations", ())):
        for key in keys_of(row["symbol"]):
            new = Variation(kernel=key, block=row["block"], always=row["always"], ever=row["ever"])
            place = key, new.block, *map(len, new.ever.arguments)
            old = merged.get(place, new)
            merged[place] = new.replace(
                always=_joined(operator.and_, old.always, new.always), ever=_joined(operator.or_, old.ever, new.ever)
            )
    return tuple(merged.values())


def _joined(operation: Callable[[int, int], int], first: Bits, second: Bits) -> Bits:
    pairs = zip(first.arguments, second.arguments, strict=True)
    return first.replace(
        grid=tuple(map(operation, first.grid, second.grid)),
        arguments=[bytes(map(operation, *map(bytes.fromhex, pair))).hex() for pair in pairs],
    )

"""Turns a block's traced accesses into requests that any layout can be tried on."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from passsearch.analysis.banks import Requests
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.transforms.layout.block_trace import TracedAccess

_SAMPLED_ROWS = 384


def requests_of(accesses: Sequence[TracedAccess], scalar: int, is_sampled: bool) -> Requests:
    """Wide accesses are cut into `scalar` bytes, so that each layout keeps the vectors that it can.

    A sample has a few warps and a bounded number of rows.
    """
    threads = len(accesses[0].offsets)
    count = -(-threads // WARP_SIZE)
    warps = sorted({0, 1 % count, count // 2, count - 1}) if is_sampled else range(count)
    repeats: Counter[tuple[tuple[int, bytes], ...]] = Counter()
    by_group = sorted(accesses, key=lambda access: access.group)
    for _, members in itertools.groupby(by_group, lambda access: access.group):
        pieces = []
        for access in members:
            offsets = (
                np.append(access.offsets, [-1] * (-threads % WARP_SIZE)).astype(np.int64).reshape(-1, WARP_SIZE)[warps]
            )
            width = math.gcd(access.width, scalar)
            starts = range(0, access.width, width)
            pieces += [(width, np.where(offsets < 0, -1, offsets + start).tobytes()) for start in starts]
        repeats[tuple(dict.fromkeys(pieces))] += 1
    groups = list(repeats)
    total = sum(map(len, groups))
    if is_sampled and total > _SAMPLED_ROWS:
        groups = random.Random(0).sample(groups, math.ceil(len(groups) * _SAMPLED_ROWS / total))
    scale = sum(len(group) * n for group, n in repeats.items()) / sum(len(group) * repeats[group] for group in groups)
    rows = [(number, *piece, repeats[group]) for number, group in enumerate(groups) for piece in group]
    numbers, widths, lanes, weights = zip(*rows, strict=True)
    offsets = np.stack([np.frombuffer(row, np.int64) for row in lanes])
    return Requests(offsets, np.array(widths), np.array(numbers), np.array(weights) * scale * count / len(warps))

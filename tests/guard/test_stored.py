"""A stored guard is good enough if it implies the one that its recipe needs."""

import pytest

from passsearch.errors import DeclinedError
from passsearch.formats.guard import Guard
from passsearch.guard.admission import applied_guard

N = {"parameter": 2, "size": 4}
POINTERS = [{"parameter": 0, "written": True}, {"parameter": 1}]
NEEDED = Guard(block=(32, 1, 1), ranges=[N | {"least": 1, "greatest": 64, "multiple": 2}], disjoint=POINTERS)


def test_what_it_asks_beyond_that_is_still_checked():
    stricter = NEEDED.replace(ranges=[], scalars=[N | {"value": 8}], grid=(4, 1, 1))
    assert applied_guard(stricter, NEEDED) == stricter.replace(ranges=NEEDED.ranges)


def test_its_proofs_are_not_trusted():
    edited = NEEDED.replace(disjoint=[pointer | {"extent": (0, 4), "forward": True} for pointer in POINTERS])
    assert applied_guard(edited, NEEDED) == NEEDED


@pytest.mark.parametrize(
    "change",
    [
        {"block": None},
        {"ranges": [N | {"least": 0, "greatest": 64, "multiple": 2}]},
        {"ranges": [N | {"least": 1, "greatest": 64}]},
        {"ranges": [], "scalars": [N | {"value": 7}]},
        {"disjoint": POINTERS[:1]},
        {"disjoint": [{"parameter": 0}, {"parameter": 1}]},
        {"coarsen": (2, 1, 1)},
        {"conditions": [{"name": "from-the-future"}]},
    ],
)
def test_a_weaker_or_unknown_one_is_stale(change):
    with pytest.raises(DeclinedError, match="its guard"):
        applied_guard(NEEDED.replace(**change), NEEDED)

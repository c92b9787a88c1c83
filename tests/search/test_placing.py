from collections import Counter

from passsearch.search.ray.placing import choose_builder
from passsearch.search.ray.roster import Member


def placed(builders, count, place=0):
    calls = Counter()
    for _ in range(count):
        calls[choose_builder(builders, calls.__getitem__, place)] += 1
    return [calls[builder] for builder in builders]


def test_a_kernel_keeps_to_one_builder_until_that_is_full():
    builders = [Member(number, cores=4, node="a") for number in range(4)]
    assert placed(builders, 3, place=6) == [0, 0, 3, 0] and placed(builders, 10, place=6) == [2, 0, 4, 4]
    assert placed(builders, 25) == [8, 8, 5, 4]


def test_nodes_get_calls_by_their_cores():
    builders = [Member(0, cores=4, node="large"), Member(1, cores=4, node="large"), Member(2, cores=4, node="small")]
    assert placed(builders, 6) == [4, 0, 2]

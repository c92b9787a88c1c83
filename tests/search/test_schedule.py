"""Who gets the budget, and when loading may begin. The clock is the test's own."""

import contextlib
import queue
import threading
from dataclasses import asdict
from types import SimpleNamespace

from passsearch.errors import FormatError
from passsearch.search.deadline import Deadline
from passsearch.search.ray.opener import Opener
from passsearch.search.ray.scheduling import Ledger, Schedule, Standing
from passsearch.search.ray.tune import BudgetScheduler


class Timed(Schedule):
    """On four cores: two lanes, and seven recipes in flight."""

    def __init__(self, seconds, cores=4, **shares):
        self.now, self.confirming = 0.0, []
        super().__init__(Deadline(seconds, lambda: self.now), shares, cores, 1, lambda: self.confirming)

    def hears(self, key, now=None, has_had_turn=True, **fields):
        self.now = self.now if now is None else now
        self.report(key, Standing(has_had_turn=has_had_turn, **fields))
        return self.goes_on(key)

    def widths(self):
        return [self.allowances()[key][0] for key in self.keys]


def test_compilers_go_where_most_time_is_left_to_save():
    schedule = Timed(100, cores=13, large=0.8, small=0.2)
    schedule.hears("small")
    for fields, widths in (
        ({}, [16, 4]),
        ({"speedup": 16}, [4, 16]),
        ({"trials_since_gain": 900}, [4, 16]),
        ({"is_at_limit": True}, [6, 14]),
    ):
        schedule.hears("large", **fields)
        assert schedule.widths() == widths


def test_each_result_updates_the_widths_that_the_searches_read():
    schedule, ledger = Timed(100, cores=13, large=0.8, small=0.2), Ledger()
    actor = SimpleNamespace(allow=SimpleNamespace(remote=ledger.allow))
    scheduler = BudgetScheduler(schedule, actor, lambda *_: None)

    def widths_after(key, **fields):
        result = {f"standing/{name}": value for name, value in asdict(Standing(**fields)).items()}
        scheduler.on_trial_result(None, SimpleNamespace(config={"target": key}), result)
        return [ledger.allowance(key)[0] for key in schedule.keys]

    assert widths_after("small") == [8, 20]
    assert widths_after("large") == [16, 4]
    assert widths_after("large", speedup=16) == [4, 16]


def test_a_kernel_at_its_limit_is_left_early():
    schedule = Timed(100, only=1)
    assert [schedule.hears("only", trials_since_gain=50, is_at_limit=at) for at in (False, True)] == [True, False]


def test_a_plateau_makes_way_only_for_kernels_that_wait():
    schedule = Timed(303, a=0.2, b=0.4, c=0.4)
    schedule.hears("a")
    assert schedule.hears("a", 100, seconds=100) and not schedule.hears("a", 130, seconds=130)
    assert not schedule.hears("a", 100, seconds=100, trials_since_gain=200)
    schedule.end("b")
    assert schedule.hears("a", 130, seconds=130, trials_since_gain=200)


def test_time_is_kept_for_the_first_turns_of_kernels_that_wait():
    def last_second(turn):
        schedule = Timed(103, a=3, b=3, **dict.fromkeys("cdef", 1))
        schedule.hears("b", seconds=turn)
        return next(t for t in range(turn, 200) if not schedule.hears("a", t, seconds=t))

    assert [last_second(turn) for turn in (0, 5, 10)] == [60, 48, 36]


def test_a_first_turn_may_take_some_of_the_time_for_confirming():
    schedule = Timed(100, a=0.5, b=0.5)
    assert not schedule.hears("a", 75, speedup=2, confirming_seconds=30, new_trials=4000)
    assert schedule.hears("b", has_had_turn=False) and not schedule.hears("b", 85, has_had_turn=False)


def test_time_is_kept_for_confirming_winners_alone():
    def last_second(**fields):
        schedule = Timed(100, only=1)
        return next(t for t in range(200) if not schedule.hears("only", t, seconds=t, new_trials=10 * t, **fields))

    assert last_second() == 97 and last_second(speedup=2) == 93
    assert [last_second(speedup=2, confirming_seconds=seconds) for seconds in (20, 500)] == [73, 63]


def test_searches_end_one_by_one_and_the_slowest_to_compile_first():
    schedule, ends = Timed(103, cores=8, a=0.4, b=0.3, c=0.2, d=0.1), {}
    for second in range(1, 104):
        schedule.confirming = [key for key, end in ends.items() if second <= end + 3]
        for key in (key for key in schedule.keys if key not in ends):
            slow = 5 * (key == "b")
            if not schedule.hears(key, second, speedup=2, new_trials=10**6, confirming_seconds=4, compile_seconds=slow):
                schedule.end(key)
                ends[key] = second
                schedule.confirming.append(key)
    assert ends == {"b": 75, "d": 88, "c": 90, "a": 96}


def test_a_long_confirmation_soon_has_the_gpu_to_itself():
    schedule = Timed(103, long=0.5, other=0.5)
    assert schedule.hears("other", 70) and not schedule.hears(
        "long", speedup=2, confirming_seconds=30, new_trials=10**6
    )
    schedule.end("long")
    schedule.confirming = ["long"]
    assert schedule.hears("other", 71) and not schedule.hears("other", 72)


def test_a_confirmation_that_has_not_ended_keeps_its_time_and_no_search_begins_again():
    schedule = Timed(100, a=0.5, b=0.3, c=0.2)
    schedule.hears("a", speedup=2, confirming_seconds=30, new_trials=4000)
    schedule.end("a")
    schedule.now = 85
    assert schedule.may_begin("b")
    schedule.confirming = ["a"]
    assert schedule.is_over()
    schedule.confirming = []
    assert not schedule.may_begin("b")


def test_a_short_budget_gives_each_kernel_its_turn_and_a_long_one_only_the_first():
    for seconds, now, has_time in ((1, 100, True), (1, 200, False), (60, 61, False)):
        schedule = Timed(seconds, first=0.5, second=0.5)
        assert schedule.hears("second", now, has_had_turn=False) == has_time and not schedule.hears("second")
        assert schedule.hears("first", has_had_turn=False) and not schedule.is_over()


@contextlib.contextmanager
def opening(schedule, load):
    """Yields the opener, and the queue of what it hands over."""

    def open_one(target, turn):
        with turn:
            load(target.key)
        return target.key, None

    handed = queue.Queue()
    handover = SimpleNamespace(put=lambda key, opened: handed.put((key, bool(opened))))
    with contextlib.closing(Opener(schedule, handover, 1, open_one)) as opener:
        opener.start([SimpleNamespace(key=key) for key in schedule.keys])
        yield opener, handed


def test_the_hottest_kernel_is_handed_over_while_others_load_and_few_load_ahead():
    schedule, loads, may_load = Timed(100, **dict.fromkeys("abcdef", 1)), [], threading.Event()
    with opening(schedule, lambda key: (loads.append(key), key == "a" or may_load.wait())) as (opener, handed):
        try:
            assert handed.get(timeout=120) == ("a", True)
        finally:
            may_load.set()
        assert {handed.get(timeout=120) for _ in "bcd"} == {(key, True) for key in "bcd"} and len(loads) == 4
        schedule.now = 100
        opener.end("a")
        assert [handed.get(timeout=120) for _ in "ef"] == [("e", False), ("f", False)]
        assert loads[0] == "a" and len(loads) == 4


def test_a_recording_that_cannot_be_loaded_stops_no_other_search():
    def load(key):
        if key == "a":
            raise FormatError("damaged")

    with opening(Timed(100, a=1, b=1), load) as (opener, handed):
        assert {handed.get(timeout=120) for _ in "ab"} == {("a", False), ("b", True)}
        assert list(map(str, opener.failures)) == ["damaged"]

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.search.ray.account import Account

PLAIN = Recipe(route="llvm")
DECLINED = Trial(recipe=PLAIN, status="declined")


def timed(cubin, microseconds=10, recipe=PLAIN):
    return Trial(recipe=recipe, status="ok", cubin=str(cubin), microseconds=microseconds)


def length_of_turn(trials, awaited=(), tried=()):
    account = Account(awaited, tried)
    for trial in trials:
        account.charge(trial, share=1)
        if account.has_had_turn:
            return account.trials
    return None


def test_declined_recipes_make_no_turn_unless_there_is_nothing_else():
    assert length_of_turn([DECLINED] * 50 + list(map(timed, range(50)))) == 50 + 24
    assert length_of_turn([DECLINED] * 1000) == 400


def test_only_code_that_ran_takes_a_long_kernels_turn():
    assert length_of_turn([timed(cubin, 1.1e6) for cubin in "aaaaaabcd"]) == 8


def test_a_turn_waits_for_its_recipes_that_were_not_tried_before():
    old, new = (PLAIN.replace(passes=passes) for passes in ("gvn", "licm"))
    trials = [*map(timed, range(30)), timed("new", recipe=new)]
    assert length_of_turn(trials, [old.key, new.key], [old.key]) == 31


def test_repeats_of_known_code_end_no_turn_while_one_of_its_recipes_waits_for_the_gpu():
    late = PLAIN.replace(passes="licm")
    assert length_of_turn([timed("same")] * 100 + [timed("late", recipe=late)], [late.key]) == 101


def test_only_code_that_ran_counts_towards_a_share_of_the_gpu():
    account = Account((), ())
    for share in (1, 0.1, 0.1):
        account.charge(timed("a", 1e9), share)
    assert account.debt <= 0
    account.charge(timed("b", 1e9), share=0.5)
    assert 2000 < account.debt <= 3000

from datetime import timedelta

import pytest

from drayman import InvalidOption, Retry, Snooze
from drayman.model.retry import to_policy


def delays(**options):
    policy = to_policy(Retry(jitter=False, **options))
    return [policy.delay_after(attempt) for attempt in range(1, policy.attempts + 1)]


def test_default_is_three_attempts_with_a_doubling_delay():
    assert delays() == [1, 2, None]


def test_exponential_delay_stops_at_max_delay():
    assert delays(attempts=6, delay=2, max_delay=timedelta(seconds=10)) == [2, 4, 8, 10, 10, None]
    assert delays(attempts=5000)[-2] == 3600


def test_fixed_delay_is_kept_even_above_the_default_cap():
    assert delays(backoff="fixed", delay=7200) == [7200, 7200, None]


@pytest.mark.parametrize(("attempt", "least", "most"), [(1, 4, 5), (3, 16, 20), (9, 80, 100)])
def test_jitter_spreads_delays_and_respects_the_cap(attempt, least, most):
    policy = to_policy(Retry(attempts=10, delay=4, max_delay=100))
    drawn = {policy.delay_after(attempt) for _ in range(100)}
    assert len(drawn) > 50
    assert least <= min(drawn) < max(drawn) <= most


def test_only_the_listed_exceptions_and_their_subclasses_are_retried():
    policy = to_policy(Retry(on=(OSError, KeyError)))
    errors = [ConnectionError(), KeyError(), LookupError(), SystemExit()]
    assert list(map(policy.covers, errors)) == [True, True, False, False]
    assert to_policy(Retry()).covers(SystemExit())


@pytest.mark.parametrize(
    ("listed", "raised", "is_retried"),
    [
        ("__main__", "tasks", True),
        ("__main__", "__drayman_main__", True),
        ("tasks", "__main__", True),
        ("tasks", "other", False),
    ],
)
def test_exception_of_a_script_is_known_under_its_other_module_name(listed, raised, is_retried):
    def busy(module):
        return type("Busy", (Exception,), {"__module__": module})

    policy = to_policy(Retry(on=busy(listed)))
    assert (policy.covers(busy(raised)()), policy.covers(OSError())) == (is_retried, False)


@pytest.mark.parametrize(
    "options",
    [
        {"attempts": 0},
        {"attempts": True},
        {"backoff": "linear"},
        {"delay": -1},
        {"max_delay": float("nan")},
        {"jitter": 0.5},
        {"on": ValueError("an instance")},
        {"on": [ValueError]},
    ],
    ids=str,
)
def test_bad_retry_is_refused_where_it_is_written(options):
    with pytest.raises(InvalidOption, match=f"Retry's {next(iter(options))}"):
        Retry(**options)


@pytest.mark.parametrize("arguments", [("soon",), (-1,), (1, "tenant"), (1, "")])
def test_bad_snooze_is_refused(arguments):
    with pytest.raises(InvalidOption, match="Snooze's"):
        Snooze(*arguments)

from itertools import combinations, product

import numpy as np
import pytest

from benchmarks.drift import has_drifted
from tracepin.config.project import Config
from tracepin.model.intents import Following
from tracepin.verdict.drift import chance_of_harm
from tracepin.verdict.intents import IntentTally
from tracepin.verdict.musts import Musts


@pytest.mark.parametrize(
    ("applied", "followed", "verdict"),
    [
        (0, 0, "doubt"),
        (1, 0, "fail"),
        (1, 1, "pass"),
        (7, 2, "fail"),
        (7, 4, "doubt"),
        (7, 5, "pass"),
        (2000, 1400, "fail"),
        (2000, 1600, "pass"),
    ],
)
def test_a_few_misses_neither_fail_a_candidate_nor_do_a_few_hits_excuse_it(applied, followed, verdict):
    tally, musts = IntentTally(), Musts()
    for case in range(applied + 5):
        tally.count(case, [Following(case < followed) if case < applied else None])
    tally.add_failures(["asks"], musts)
    assert verdict == ("fail" if musts.broken else "doubt" if any(tally.doubts(["asks"])) else "pass")


@pytest.mark.parametrize("suite", ["support", "support@2", "tests/support.json", "support.cases.yaml"])
def test_the_config_expects_changes_of_a_suite_however_it_is_named(suite):
    assert Config(expect={"support": "asks", "sales": ["greets"]}).expected_in(suite) == ("asks",)
    assert Config(expect=["asks"]).expected_in(suite) == ("asks",)


def test_the_chance_of_harm_is_exact():
    fresh, stored = np.array([[1.0, 1, 1], [0, 0, np.nan], [0, 0, 0]]), np.array([[0.0] * 3, [-1] * 3, [0] * 3])
    assert chance_of_harm(fresh, stored) == pytest.approx(2 / 20 / 10)
    assert chance_of_harm(stored, fresh) == pytest.approx(1)


def test_a_few_broken_cases_show_among_many_flaky_ones():
    flaky = [[1.0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]] * 100
    rows = np.array(flaky + [[1, 1, 1, 0, 0, 0]] * 4)
    assert chance_of_harm(rows[:, :3], rows[:, 3:]) == pytest.approx(2 / 20**4)


def test_the_chance_of_harm_is_never_small_more_often_than_it_says():
    cases = np.array([[0, 0, 0, 1, 1, 1.0], [-1, 0, 0, 1, 1, 1]])
    orders = [[*fresh, *set(range(6)) - set(fresh)] for fresh in combinations(range(6), 3)]
    dealt = (np.take_along_axis(cases, np.array(order), 1) for order in product(orders, repeat=2))
    chances = np.array([chance_of_harm(rows[:, :3], rows[:, 3:]) for rows in dealt])
    assert chances.min() == pytest.approx(2 / 20**2)
    assert all((chances <= each).mean() <= each + 1e-9 for each in chances)


def test_a_flaky_model_drifts_only_when_it_has_changed():
    assert not any(has_drifted(seed, 80, is_first=seed % 2) for seed in range(8))
    assert has_drifted(0, 80, "25% of cases break")
    assert all(has_drifted(seed, 200, "10% of cases break") for seed in range(5))
    assert has_drifted(0, 80, "Output grows by 50%")

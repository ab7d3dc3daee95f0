"""A quick, seeded version of `benchmarks/calibration.py`."""

import pytest

from benchmarks.calibration import measure

RUNS = 150


@pytest.mark.parametrize(
    ("scenario", "size"),
    [
        ("Unchanged", 50),
        ("Unchanged", 200),
        ("Unchanged, no cache", 200),
        ("Unchanged, stale cache", 200),
        ("Unchanged, provider drifted", 200),
        ("Tool use steadier", 200),
        ("Reworded; near-deterministic model, harsh judge", 1000),
        ("`--early-stop`, unchanged", 1000),
    ],
)
def test_a_harmless_change_seldom_fails(scenario, size):
    rates = measure(scenario, size, RUNS)
    assert rates.regression <= 0.01
    assert rates.inconclusive <= 0.03


@pytest.mark.parametrize(
    "scenario",
    [
        "3 cases break",
        "40% of a 5% stratum breaks",
        "A fix to 10% of answers is undone",
        "Other tools on 10%, both arms off the recording",
        "Output tokens up 40%",
        "Latency up 40%",
    ],
)
def test_harm_is_caught_at_200_cases_within_five_rounds(scenario):
    rates = measure(scenario, 200, RUNS)
    assert rates.regression >= 0.95
    assert rates.rounds <= 5


def test_a_drop_spread_over_one_large_stratum_is_caught():
    assert measure("A 5% stratum drops 15 points", 10_000, 20).regression >= 0.95


def test_a_pass_costs_under_seven_calls_a_case_and_stopping_early_under_one_on_a_large_suite():
    assert measure("Unchanged", 200, RUNS).calls_a_case < 7
    assert measure("`--early-stop`, unchanged", 10_000, 10).calls_a_case < 1

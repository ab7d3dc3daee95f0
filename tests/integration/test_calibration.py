"""A quick, seeded version of `benchmarks/calibration.py`. Its few runs show a fault, and measure no rate."""

import pytest

from benchmarks.calibration import measure


@pytest.mark.parametrize(
    "scenario",
    [
        "Unchanged",
        "Unchanged, stale cache",
        "Unchanged, provider drifted",
        "Unchanged, no judge",
        "Unchanged, judge slips 20% and favours the recorded text",
        "Unchanged, `--preset prompt-edit`",
    ],
)
def test_an_unchanged_candidate_passes(scenario):
    rates = measure(scenario, 200, 5)
    assert (rates.regression, rates.inconclusive) == (0, 0)


@pytest.mark.parametrize("scenario", ["Neutral, 2% churn", "Neutral, 6% churn", "Reworded, judge always wrong on 8%"])
def test_a_neutral_change_seldom_fails(scenario):
    rates = measure(scenario, 200, 10)
    assert rates.regression + rates.inconclusive <= 0.1


@pytest.mark.parametrize(
    "scenario",
    [
        "4 cases break, none is fixed",
        "40% of a 5% stratum breaks, 2% churn",
        "10% more break, 2% churn",
        "1% of traffic breaks: 1 or 2 pinned cases, 5,000 traces",
        "A fix to 10% of answers is undone",
        "No judge; other tools on 20%, both arms off the recording",
        "Output tokens up 40%",
        "The answers of 5% of cases grow 20 times",
        "Latency up 40%",
        "A third of calls time out",
    ],
)
def test_harm_is_caught_at_200_cases(scenario):
    assert measure(scenario, 200, 5).regression >= 0.8


def test_rare_runaway_replies_never_pass():
    rates = measure("5% of replies, in any case, grow 20 times", 200, 5)
    assert rates.regression + rates.inconclusive == 1


def test_stopping_early_replays_a_fraction_of_a_large_suite():
    assert measure("Unchanged, `--early-stop`", 10_000, 1).calls_a_case < 2

"""The sentence that leads a report counts each case once, and agrees with the verdict."""

from types import SimpleNamespace

from tracepin.model.metrics import Metric
from tracepin.model.run import Mode
from tracepin.verdict.balance import Flip
from tracepin_scheduler.report.summaries import case_balance


def summary(failing, effects, suspects=()):
    def flips(cases):
        return [Flip(case, Metric.ANSWER, 1, 1, 1) for case in cases]

    spec = SimpleNamespace(mode=Mode.PAIRED, arms=[SimpleNamespace(recordings=None)])
    results = SimpleNamespace(effects=effects, suspects=flips(suspects), undecided=[])
    return case_balance(SimpleNamespace(spec=spec, names=list), results, flips(failing)).summary


def test_a_case_that_the_run_had_no_time_to_confirm_is_not_called_flaky():
    assert summary([1, 2, 3, 4], {1: "broken"}, suspects=[2, 3]) == (
        "1 case broke, none was fixed, none changed; 1 failed in only some replays; "
        "2 looked worse, and the run ended before that was confirmed."
    )


def test_a_fixed_case_that_fails_the_run_is_said_to():
    assert summary([1], {1: "fixed", 2: "fixed"}).endswith("; 1 of those fixed failed on another signal.")

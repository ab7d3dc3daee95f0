import random

import pytest

from tracepin.model.calibration import Verdicts
from tracepin_console.calibration.agreement import agreement, agreement_gain, consistency, kappa

A, B = "a_better", "b_better"


def twice(*verdicts):
    return [Verdicts(each, each) for each in verdicts]


def test_the_figures_of_a_table_worked_on_paper():
    labels, verdicts = [A] * 25 + [B] * 25, twice(*[A] * 20, *[B] * 5, *[A] * 10, *[B] * 15)
    seen = agreement(labels, verdicts)
    assert (seen.value, seen.low, seen.high) == pytest.approx((0.7, 0.5625, 0.809), abs=0.001)  # Wilson, 35 of 50
    assert kappa(labels, verdicts).value == pytest.approx(0.4)


def test_a_judge_that_takes_whatever_comes_first_is_half_right_by_chance_and_never_consistent():
    labels, verdicts = [A, A, A, B], [Verdicts(A, B)] * 4
    assert (agreement(labels, verdicts).value, kappa(labels, verdicts).value) == (0.5, 0)
    assert consistency(verdicts).value == 0


def test_no_verdict_is_neither_agreement_nor_consistency():
    verdicts = [Verdicts(None, None), Verdicts(B, None)]
    assert (agreement([A, B], verdicts).value, consistency(verdicts).value) == (0.25, 0)


def test_a_few_pairs_never_give_certainty():
    labels = [A, B, A]
    assert agreement(labels, twice(*labels)).low < 0.5
    assert kappa(labels, twice(*labels)).low < 0
    assert agreement_gain(labels, twice(*labels), twice(B, A, B)).low < 0
    assert kappa([A, A], twice(A, A)) is None


@pytest.mark.parametrize("repeats_itself", [0, 0.7, 1])
def test_intervals_cover_the_truth_however_far_the_two_orders_go_together(repeats_itself):
    rng, trials = random.Random(1), 300

    def judge(labels, right):
        def one(label):
            return label if rng.random() < right else {A: B, B: A}[label]

        return [Verdicts(own := one(each), own if rng.random() < repeats_itself else one(each)) for each in labels]

    covered = [0, 0, 0]
    for _ in range(trials):
        labels = rng.choices([A, B], k=60)
        now, before = judge(labels, 0.8), judge(labels, 0.7)
        found = agreement(labels, now), kappa(labels, now), agreement_gain(labels, now, before)
        for place, (estimate, truth) in enumerate(zip(found, (0.8, 0.6, 0.1), strict=True)):
            covered[place] += estimate.low <= truth <= estimate.high
    assert all(0.91 < count / trials < 0.99 for count in covered), covered

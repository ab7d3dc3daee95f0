"""The gate of a comparison with no pairs, on simulated conversations."""

import numpy as np
import pytest

from tracepin.model.metrics import Metric
from tracepin.model.policy import Policy
from tracepin.verdict.gate import Cases
from tracepin.verdict.recorded_sets import RecordedSetsGate
from tracepin.verdict.rows import no_replays
from tracepin.verdict.rules import Rules
from tracepin.verdict.two_samples import Sides, chance_of_so_many

ERROR_RATES, LOG_TIMES = np.array([0.02, 0.3]), np.array([6, 8])


def harms(seed, *, hard_share=0.5, more_errors=0.0, slower=1.0):
    """Give the metrics that regress. A conversation's three turns go alike, and the second stratum is the hard one."""
    rng, size = np.random.default_rng(seed), 200
    is_new = np.arange(2 * size) >= size
    stratum = 1 * (rng.random(2 * size) < np.where(is_new, hard_share, 0.5))
    rows = no_replays(2 * size)
    rows[:, Metric.ERRORS] = rng.random(2 * size) < ERROR_RATES[stratum] + more_errors * is_new
    times = rng.normal(LOG_TIMES[stratum], 0.5) + np.log(slower) * is_new
    rows[:, Metric.LATENCY_P50] = rows[:, Metric.LATENCY_P95] = times
    rows, conversations = rows.repeat(3, axis=0), np.arange(size).repeat(3).tolist()
    rules = Rules(Policy(), ["easy", "hard"], spare_replays=0)
    gate = RecordedSetsGate(Cases(stratum.repeat(3)), rules, conversations, conversations)
    batches = gate.next_round()
    gate.read(batches, [[rows[batch.cases]] for batch in batches])
    return {metric for harm in gate.harms for metric in harm.metrics}


def test_the_exact_test_is_fishers():
    tea = Sides(np.array([1.0, 0, 0, 0]), np.array([1.0, 1, 1, 0]))
    assert chance_of_so_many([tea]) == pytest.approx(17 / 70)


@pytest.mark.parametrize("hard_share", [0.5, 0.95])
def test_one_population_passes_whatever_its_mix_of_strata(hard_share):
    assert sum(bool(harms(seed, hard_share=hard_share)) for seed in range(25)) == 0


def test_harm_shows_even_behind_an_easier_mix():
    assert harms(0, hard_share=0.1, more_errors=0.2) == {Metric.ERRORS}
    assert Metric.LATENCY_P50 in harms(0, hard_share=0.1, slower=1.6)
    assert not harms(0, slower=1.1)

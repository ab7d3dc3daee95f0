from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import calibration
from benchmarks.world import World
from tracepin.model.chat import ToolCall
from tracepin.model.metrics import Metric
from tracepin.model.policy import Policy
from tracepin.model.replay import Outcome, PairResult
from tracepin.verdict.coverage import Coverage
from tracepin.verdict.follow_up import Claim, Flag, FollowUps
from tracepin.verdict.gate import PAIR, Batch, Side
from tracepin.verdict.rows import RowMaker, no_replays
from tracepin.verdict.rules import ALPHA, Rules
from tracepin.verdict.scores import score
from tracepin.verdict.trials import FlipTrial, threshold
from tracepin_scheduler.round_plan import Round

USUAL = {"rank": 0, "latency_ms": 100, "input_tokens": 100, "output_tokens": 100}


def rows(*outcomes):
    maker = RowMaker()
    return np.array([maker.row(0, Outcome(**USUAL | outcome)) for outcome in outcomes])


def left(name, **ruling):
    return {"differing_calls": [[ToolCall(name, {})]], **ruling}


def world(plant=lambda _: None, size=200, seed=1):
    made = World(size, np.random.default_rng(seed))
    plant(made)
    return made


def results(of, **policy):
    return of.run(Policy.model_validate(policy)).results


@pytest.mark.parametrize(
    ("candidate", "baseline", "metric", "expected"),
    [
        ({"rank": 1}, {}, Metric.ANSWER, 1),
        ({}, {"rank": -1}, Metric.ANSWER, 1),
        ({"rank": -1}, {"rank": 1}, Metric.ANSWER, -1),
        ({"rank": 1, "answer_change": 1}, {}, Metric.ANSWER, 0),
        ({"rank": 1, "answer_change": 1}, {}, Metric.ANSWER_CHANGED, 1),
        (left("a", tools_rank=1, tools_change=0), {}, Metric.TOOLS, 1),
        (left("a"), {}, Metric.TOOLS, 0),
        (left("a"), {}, Metric.TOOLS_CHANGED, 1),
        (left("a"), left("b"), Metric.TOOLS_CHANGED, 0),
        ({"erred": True}, {}, Metric.ERRORS, 1),
        ({"rank": 1}, {"erred": True}, Metric.ANSWER, 1),
        ({"failed_should": ["a", "b"]}, {"failed_should": ["b"]}, Metric.ASSERTIONS, 1),
        ({"output_tokens": 110}, {}, Metric.OUTPUT_TOKENS, np.log(1.1) / 0.25),
        ({"output_tokens": 1100}, {}, Metric.TOTAL_OUTPUT_TOKENS, 1000),
        ({"output_tokens": None, "output_length": 80}, {"output_length": 40}, Metric.TOTAL_OUTPUT_TOKENS, 10),
        ({"latency_ms": 900}, {}, Metric.LATENCY_P50, 1),
    ],
)
def test_a_pair_scores_above_zero_when_the_candidate_is_worse(candidate, baseline, metric, expected):
    assert score(*rows(candidate, baseline)[:, None])[0, metric] == pytest.approx(expected)


def test_only_errors_are_scored_when_both_replays_err_and_nothing_when_one_is_lost():
    scored = ~np.isnan(score(*rows({"erred": True}, {"erred": True})[:, None])[0])
    assert {metric.signal for metric in Metric if scored[metric]} == {"errors"}
    assert np.isnan(score(*rows({"unchecked": "refused"}, {})[:, None])).all()


def test_the_chances_of_all_false_alarms_sum_to_alpha_at_most():
    assert 0.99 * ALPHA < 2 * sum(1 / threshold(number, ALPHA) for number in range(1, 5000)) <= ALPHA


def test_a_trial_of_fair_coin_flips_is_real_no_more_often_than_its_threshold_allows():
    rng, trial = np.random.default_rng(0), FlipTrial([], 10)
    alarms = 0
    for scores in rng.choice([-1.0, 1.0], (2000, 300)):
        trial.scores = scores
        alarms += trial.is_real()
    assert 0 < alarms / 2000 <= 1 / 10


def test_a_cache_that_flatters_the_baseline_is_discarded_and_fails_nothing():
    def flatter(made):
        calibration.stale_cache(made)
        made.when_cached.wrong_answer[:] = made.when_cached.wrong_tools[:] = 0
        made.baseline.wrong_tools = made.candidate.wrong_tools = made.baseline.wrong_tools.clip(min=0.3)

    runs = [world(flatter, 1000, seed).run() for seed in range(2)]
    assert all(run.gate.has_discarded_cache and run.calls["refill"] and run.results.verdict == "pass" for run in runs)


def test_the_same_seed_and_results_give_the_same_course():
    one, other = (world(calibration.breaks(3)).run() for _ in range(2))
    assert one.calls == other.calls
    assert np.array_equal(one.gate.state, other.gate.state)


def test_a_small_suite_is_repeated_up_to_fifty_pairs():
    assert len(world(size=20).run().gate.sample().case) == 60


def test_a_run_that_is_cut_short_does_not_pass_a_cell_with_a_case_that_looks_worse():
    made = world(calibration.breaks(3))
    strata = made.run(most_rounds=1).results.signals["answer"].strata
    broken = {f"s{made.stratum[case]}" for case in np.flatnonzero(made.candidate.wrong_answer == 1)}
    assert {strata[name].verdict for name in broken} == {"inconclusive"}


def test_flaky_cases_are_cleared_with_few_pairs():
    calls = sum((world(seed=seed).run().calls for seed in range(3)), Counter())
    assert calls["follow-up"] + calls["trial"] < 1.5 * calls["screen"]


def test_widespread_breakage_is_confirmed_on_a_sample_and_counted_whole():
    def break_all(made):
        calibration.verbatim(0)(made)
        made.candidate.wrong_answer[:] = 1

    run = world(break_all, 400).run()
    assert run.results.verdict == "regression"
    assert len(run.results.effects) > 350
    assert run.calls.total() < 9 * 400


def test_harm_that_was_presumed_is_followed_up_before_a_run_may_pass():
    def break_many(made):
        calibration.verbatim(0)(made)
        made.candidate.wrong_answer[:100] = 1

    run = world(break_many).run(Policy.model_validate({"signals": {"answer": {"tolerance": 0.99}}}))
    assert {flip.case for flip in run.results.flips} <= set(run.gate._follow_ups.cases.tolist())


def test_a_slow_stratum_is_found_against_cached_times_that_have_since_moved():
    def slow_down(made):
        made.when_cached = deepcopy(made.baseline)
        made.when_cached.log_latency += 1
        made.candidate.log_latency[made.stratum == 6] += np.log(2)

    assert {(each.signal, each.stratum) for each in results(world(slow_down)).regressions} >= {("latency", "s6")}


def test_cached_times_are_never_reported_as_measured():
    signals = results(world()).signals
    assert signals["latency"].measures["latency_p50"].cases < 40 < signals["answer"].measures["answer"].cases


def test_a_claim_that_comes_after_pairs_on_another_signal_is_followed_up():
    rules = Rules(Policy(), ["all"], spare_replays=100)
    follow_ups = FollowUps(rules, Coverage(np.zeros(1, int)), np.random.default_rng(0))
    nothing_regressed = np.zeros(len(Metric), bool)
    follow_ups.flag([Flag(0, Claim(Metric.ANSWER, 1), 2, 2)])
    while batches := follow_ups.plan([0], nothing_regressed):
        [batch] = batches
        worse, usual = ({"pair": PairResult(answer=rank)} for rank in (1, 0))
        batch.read(*(rows(*[outcome] * len(batch.cases)) for outcome in (worse, usual)))
    follow_ups.flag([Flag(0, Claim(Metric.TOOLS, 1), 3, 4)])
    assert [set(batch.paid_checks) for batch in follow_ups.plan([0], nothing_regressed)] == [{"tools"}]


def test_a_regression_blames_its_own_stratum():
    found = results(world(calibration.stratum_breaks))
    assert {name for name, own in found.signals["answer"].strata.items() if own.verdict == "regression"} == {"s0"}
    assert [name for name, signal in found.signals.items() if signal.verdict == "regression"] == ["answer"]


@pytest.mark.parametrize("seed", [7, 15, 46])  # With these, the screen shows too little of the harm for a trial.
def test_a_small_stratum_is_tried_when_its_follow_ups_show_harm(seed):
    def plant(made):
        for each in (calibration.verbatim(0), calibration.no_cache, calibration.stratum_slips(0.7)):
            each(made)

    assert results(world(plant, seed=seed)).signals["tools"].strata["s0"].verdict == "regression"


def test_a_signal_that_warns_is_reported_and_does_not_block_and_one_that_is_off_is_absent():
    found = results(world(calibration.wordier), signals={"tokens": "warn", "answer": False})
    assert (found.verdict, found.signals["tokens"].verdict, found.regressions) == ("pass", "regression", [])
    assert {finding.signal for finding in found.warnings} == {"tokens"}
    assert "answer" not in found.signals


@pytest.mark.parametrize(
    ("plant", "signals", "verdict"),
    [
        (calibration.wordier, {"tokens": {"tolerance": 0.5}}, "pass"),
        (calibration.wordier, {"tokens": {"tolerance": 0.5, "strata": {"s4": 0.1}}}, "regression"),
        (calibration.wordier, {"tokens": {"stratum_tolerance": 0.5}}, "regression"),
        (calibration.stratum_breaks, {"answer": {"tolerance": 0.6}}, "pass"),
        (calibration.stratum_breaks, {"answer": {"tolerance": 0.6, "strata": {"s0": 0}}}, "regression"),
    ],
)
def test_the_most_specific_tolerance_decides(plant, signals, verdict):
    assert results(world(plant), signals=signals).verdict == verdict


def test_fixed_answers_make_up_for_broken_ones_except_under_prompt_edit():
    def trade(made):
        cases = made.some(12, made.steady[made.stratum[made.steady] == 4])
        made.candidate.wrong_answer[cases[:4]] = made.baseline.wrong_answer[cases[4:]] = 1

    assert results(world(trade), preset="prompt-edit").verdict == "regression"
    assert results(world(trade)).verdict == "pass"
    assert results(world(trade), preset="model-migration").verdict == "pass"


def test_a_coarse_pass_says_what_it_leaves_open_and_strict_mode_allows_none():
    def cells(found):
        return [cell for s in found.signals.values() for g in (s, *s.strata.values()) for cell in g.measures.values()]

    coarse = results(world(size=50)).signals["answer"].measures["answer"]
    assert coarse.coarse
    assert coarse.not_ruled_out > 0.05
    assert coarse.cases_needed > 200
    assert not any(cell.coarse for cell in cells(results(world(size=50), strict=True)))


@pytest.mark.parametrize(
    ("bound", "signal", "stratum"),
    [
        ({"stratum": "s4", "p95_latency_ms": 500}, "latency", "s4"),
        ({"tokens_per_case": 1000}, "tokens", None),
        ({"lowest_quality": 0.95}, "answer", None),
    ],
)
def test_an_absolute_bound_blocks_even_an_unchanged_arm(bound, signal, stratum):
    found = results(world(), bounds=[bound])
    assert [(finding.signal, finding.stratum) for finding in found.regressions] == [(signal, stratum)]
    assert found.verdict == "regression"


def test_bounds_that_are_kept_block_nothing():
    bound = {"p95_latency_ms": 20_000, "tokens_per_case": 5000, "lowest_quality": 0.6}
    assert results(world(), bounds=[bound]).verdict == "pass"


CASES = st.lists(st.integers(0, 5), min_size=1, max_size=12).map(np.array)


@given(CASES, CASES, CASES)
def test_trials_and_candidates_share_replays_and_no_trial_reads_one_twice(first, second, other):
    def trial(cases):
        return Batch("trial", cases, PAIR, print)

    merged = Round(
        {1: [trial(first), trial(second)], 2: [trial(other), Batch("retry", other, (Side.CANDIDATE,), print)]}
    )
    replays = no_replays(3, len(merged))
    for job in merged.jobs(np.arange(6)):
        replays[job.arms, job.slot, :2] = job.position, job.slot
    for cases, (_, baselines) in zip((first, second), merged.results(1, replays), strict=True):
        assert baselines[:, 0].tolist() == cases.tolist()
        assert len(set(baselines[:, 1])) == len(baselines)
    most_asked = np.max([np.bincount(cases, minlength=6) for cases in (first, second, other)], axis=0)
    assert (~np.isnan(replays[0, :, 0])).sum() == most_asked.sum()

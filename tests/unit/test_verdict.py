import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import calibration
from benchmarks.world import World
from tracepin.checks.tool_rules import ToolRules
from tracepin.policy import Policy
from tracepin.runs import Outcome
from tracepin.verdict.batch import PAIR, Batch, Side
from tracepin.verdict.cache import BaselineCache
from tracepin.verdict.gate import Gate
from tracepin.verdict.measures import RECORDED, SUITE, Measure, no_replays
from tracepin.verdict.results import Results
from tracepin.verdict.rows import RowMaker
from tracepin.verdict.rules import ALPHA, Rules
from tracepin.verdict.scores import score
from tracepin.verdict.trials import GroupTrial, threshold
from tracepin.wire.chat import ToolCall
from tracepin_scheduler.merging import Round

USUAL = {"rank": 0, "latency_ms": 100, "input_tokens": 100, "output_tokens": 100}


def rows(*outcomes, **rules):
    maker = RowMaker(ToolRules(**rules))
    return np.array([maker.row(0, Outcome(**USUAL | outcome)) for outcome in outcomes])


def left(*names):
    return {"departure": [[ToolCall(name, {})] for name in names]}


def world(plant=calibration.unchanged, size=200, seed=1):
    made = World(size, np.random.default_rng(seed))
    plant(made)
    return made


def results(of, **policy):
    settings = Policy.model_validate(policy)
    gate = of.run(settings).gate
    return Results(gate, settings, [f"s{number}" for number in range(of.stratum.max() + 1)], str)


@pytest.mark.parametrize(
    ("candidate", "baseline", "measure", "expected"),
    [
        ({"rank": 1}, {}, Measure.ANSWER, 1),
        ({}, {"rank": -1}, Measure.ANSWER, 1),
        ({"rank": -1}, {"rank": 1}, Measure.ANSWER, -1),
        (left("a"), {}, Measure.TOOLS, 1),
        (left("a"), left("b"), Measure.TOOLS, 0),
        ({"erred": True}, {}, Measure.ERRORS, 1),
        ({"output_tokens": 110}, {}, Measure.OUTPUT_TOKENS, np.log(1.1) / 0.25),
        ({"latency_ms": 900}, {}, Measure.LATENCY_P50, 1),
    ],
)
def test_a_pair_scores_above_zero_when_the_candidate_is_worse(candidate, baseline, measure, expected):
    assert score(*rows(candidate, baseline)[:, None])[0, measure] == pytest.approx(expected)


def test_only_errors_are_scored_when_either_replay_errs_and_nothing_when_one_is_lost():
    assert np.flatnonzero(~np.isnan(score(*rows({}, {"erred": True})[:, None])[0])).tolist() == [Measure.ERRORS]
    assert np.isnan(score(*rows({"unchecked": "refused"}, {})[:, None])).all()


@pytest.mark.parametrize(
    ("cached", "anchored"),
    [
        ([left("a"), left("b"), left("a")], True),
        ([left("a"), left("a"), {}], False),
        ([left("a"), left("b"), left("c")], False),
        ([left("a"), left("a"), {"unchecked": "missing"}], False),
    ],
)
def test_an_anchor_needs_three_departures_of_which_two_agree(cached, anchored):
    assert (BaselineCache(rows(*cached)[None]).anchors[0, 0] != RECORDED) == anchored


def test_read_only_departures_count_only_in_their_own_measure():
    [row] = rows(left("look") | {"only_read_only": True}, read_only=["look"])
    assert (row[Measure.TOOLS], row[Measure.READ_ONLY_TOOLS]) == (RECORDED, 1)


def test_the_chances_of_all_false_convictions_sum_to_alpha_at_most():
    assert 0.99 * ALPHA < 2 * sum(1 / threshold(number, ALPHA) for number in range(1, 5000)) <= ALPHA


def test_a_trial_of_fair_coin_flips_convicts_no_more_often_than_its_threshold_allows():
    rng, nothing = np.random.default_rng(0), np.empty(0)
    trial = GroupTrial(SUITE, Measure.ANSWER, nothing, 10, 0, 0, nothing, nothing, Rules(Policy(), ["s"]))
    convictions = 0
    for scores in rng.choice([-1.0, 1.0], (2000, 300)):
        trial.scores = scores
        convictions += trial.convicts()
    assert 0 < convictions / 2000 <= 1 / 10


def test_a_cache_that_flatters_the_baseline_is_discarded_and_never_convicts():
    def flatter(made):
        calibration.stale_cache(made)
        made.when_cached.wrong_answer[:] = made.when_cached.wrong_tools[:] = 0

    runs = [world(flatter, 1000, seed).run() for seed in range(10)]
    assert all(run.gate.cache.discarded and run.calls["refill"] and run.verdict == "pass" for run in runs)


def test_the_same_seed_and_results_give_the_same_course():
    one, other = (world(calibration.breaks(3)).run() for _ in range(2))
    assert one.calls == other.calls
    assert np.array_equal(one.gate.cells.state, other.gate.cells.state)


def test_a_small_suite_is_repeated_up_to_fifty_pairs():
    assert len(world(size=20).run().gate.sample().case) == 60


def test_a_run_that_is_cut_short_does_not_pass_a_cell_with_a_suspect():
    made, policy = world(calibration.breaks(3)), Policy()
    names, agents = [f"s{n}" for n in range(10)], {Side.CANDIDATE: made.candidate, Side.BASELINE: made.baseline}
    gate = Gate(made.stratum, no_replays(200, 3), Rules(policy, names), made.rng)
    batches = gate.next_round()
    gate.read(batches, [[made.replay(agents[side], batch.cases).rows for side in batch.sides] for batch in batches])
    broken = {names[made.stratum[case]] for case in np.flatnonzero(made.candidate.wrong_answer == 1)}
    strata = Results(gate, policy, names, str).signals["answer"].strata
    assert {strata[name].verdict for name in broken} == {"inconclusive"}


def test_a_conviction_blames_its_own_stratum():
    found = results(world(calibration.stratum_breaks))
    assert {name for name, own in found.signals["answer"].strata.items() if own.verdict == "regression"} == {"s0"}
    assert [name for name, signal in found.signals.items() if signal.verdict == "regression"] == ["answer"]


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


def test_a_migration_lets_fixed_answers_make_up_for_broken_ones_and_a_prompt_edit_does_not():
    def trade(made):
        cases = made.some(12, made.steady[made.stratum[made.steady] == 4])
        made.candidate.wrong_answer[cases[:4]] = made.baseline.wrong_answer[cases[4:]] = 1

    assert results(world(trade), preset="prompt-edit").verdict == "regression"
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
def test_candidates_share_baseline_replays_and_no_gate_reads_one_twice(first, second, other):
    def trial(cases):
        return Batch("trial", cases, PAIR, print)

    merged = Round(
        {1: [trial(first), trial(second)], 2: [trial(other), Batch("retry", other, (Side.CANDIDATE,), print)]}
    )
    replays = no_replays(3, len(merged))
    for draw in merged.draws(np.arange(6)):
        replays[draw.arms, draw.slot, :2] = draw.position, draw.slot
    baselines = np.concatenate([baseline for _, baseline in merged.results(1, replays)])
    assert baselines[:, 0].tolist() == [*first, *second]
    assert len(set(baselines[:, 1])) == len(baselines)
    most_asked = np.maximum(np.bincount([*first, *second], minlength=6), np.bincount(other, minlength=6))
    assert (~np.isnan(replays[0, :, 0])).sum() == most_asked.sum()

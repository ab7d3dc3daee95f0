from collections import Counter

import pytest

from tracepin.errors import UsageError
from tracepin.model.strata import TrafficStats, TurnFacts, too_small

PLAIN = TurnFacts("t", 1, {}, "desk", tool_depth=0, latency_ms=None, refused=False, erred=False)


def strata(turns, *axes):
    survey = TrafficStats(turns)
    return Counter(survey.stratum_of(turn, [survey.resolve(axis) for axis in axes]) for turn in turns)


@pytest.mark.parametrize(
    ("facts", "axes", "name"),
    [
        ({}, [], "all"),
        ({"tool_depth": 3}, ["tool-depth"], "2-3-tools"),
        ({"tool_depth": 9, "erred": True}, ["tool_depth", "error"], "4+tools/error"),
        ({"refused": True}, ["refusal", "model", "latency_band"], "refusal/desk/none"),
        ({"metadata": {"user": {"paid": True}}}, ["metadata.user.paid"], "true"),
        ({"metadata": {"error": "own"}}, ["error"], "own"),
        ({"metadata": {"topic": "退款\0\n"}}, ["topic"], "退款\\x00\\n"),
    ],
)
def test_a_stratum_is_named_by_its_values(facts, axes, name):
    assert strata([PLAIN._replace(**facts)], *axes) == {name: 1}


def test_turns_without_the_key_share_a_stratum():
    turns = [PLAIN._replace(metadata=metadata) for metadata in ({"topic": "a"}, {"topic": None}, {"topic": ""}, {})]
    assert strata(turns, "topic") == {"a": 1, "none": 3}


@pytest.mark.parametrize(
    ("latencies", "bands"), [(range(100), {"fast": 50, "slow": 40, "slowest": 10}), ([1200.1] * 5, {"fast": 5})]
)
def test_latency_is_banded_at_the_median_and_p90(latencies, bands):
    assert strata([PLAIN._replace(latency_ms=ms) for ms in latencies], "latency_band") == bands


def test_an_unknown_axis_is_answered_with_the_known_ones():
    with pytest.raises(UsageError, match=r"'topik'.*topic, auto_topic"):
        strata([PLAIN._replace(metadata={"topic": "a"})], "topik")


@pytest.mark.parametrize(
    ("metadata", "size", "axes"),
    [
        (lambda n: {"region": f"r{n % 5}", "user_agent": f"u{n % 7}", "intent": f"i{n % 3}"}, 200, ["intent", "error"]),
        (lambda n: {"intent": f"i{n % 3}"}, 30, ["intent"]),
        (lambda n: {"session": f"s{n}", "env": "live"}, 200, ["error"]),
        (lambda n: {"topic": f"t{n % 3}"} if n < 50 else {}, 200, ["error"]),
        (lambda n: {"order": n if n > 1 else f"o{n}"}, 200, ["error"]),
        (lambda n: {"topic": f"t{n % 2}"} if n else {}, 2, ["error"]),
    ],
)
def test_the_chosen_axes_give_strata_that_the_size_can_fill(metadata, size, axes):
    turns = [PLAIN._replace(metadata=metadata(n), erred=n % 10 == 0) for n in range(300)]
    assert TrafficStats(turns).choose_axes(turns, size) == axes


def test_an_axis_that_would_set_one_turn_apart_is_not_chosen():
    turns = [PLAIN._replace(erred=n == 0, refused=n < 5) for n in range(100)]
    assert TrafficStats(turns).choose_axes(turns, 100) == ["refusal"]


@pytest.mark.parametrize(
    ("traffic", "size", "merged", "name"),
    [
        ({"a": 9, "b": 2}, 11, set(), "other"),
        ({"a": 9, "b": 1, "c": 1}, 11, {"b", "c"}, "other"),
        ({"a": 9, "b": 1, "other": 4}, 11, {"b", "other"}, "other"),
        ({"a": 9, "b": 5, "c": 1}, 15, {"b", "c"}, "b+other"),
        ({"a": 9, "b": 8, "c": 7, "d": 6}, 6, {"c", "d"}, "other"),
        ({"a": 9, "b": 1}, 10, {"a", "b"}, "all"),
        ({"a": 1}, 1, set(), "other"),
    ],
)
def test_strata_that_would_get_one_case_are_merged(traffic, size, merged, name):
    parts, given = too_small(traffic, size)
    assert (set(parts), given) == (merged, name)

"""Cases are grouped by what went wrong in them, from pairs of turns alone."""

import json

import pytest

from tests.support.sample_reports import QUOTED, candidate, cause, ending
from tracepin import codec
from tracepin.checks.causes.confusion import confusion_of, label_field
from tracepin.checks.causes.diagnosis import TurnPair, diagnose
from tracepin.checks.causes.grouping import group_cases
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.assertions import AssertionResult
from tracepin.model.chat import ToolCall
from tracepin.model.judge import Judgement
from tracepin.model.metrics import Metric
from tracepin.model.replay import Evidence, Outcome, Replay
from tracepin.model.tool_rules import ToolRules
from tracepin.store.erased_reports import without_cases
from tracepin_console.reports.causes import Matrix
from tracepin_console.reports.view import ReportView
from tracepin_scheduler.report.causes import telling_pairs

SCHEMAS = {"find": None, "check": None, "mail": None, "pay": {"properties": {"amount": {}, "to": {}}}}
COMPARER = CallComparer(ToolRules(ignore=("log",)), SCHEMAS)


def turn(calls="find check pay", answer="It is paid.", reason=None, **arguments):
    arguments = {"amount": 5, "to": ["ann"]} | arguments
    tools = [[ToolCall(name, arguments if name == "pay" else {})] for name in calls.split()]
    return Evidence(tools, answer, judgement=reason and Judgement("worse", reason))


def case(after, *signals, before=None, standing="broken", stopped=False):
    pairs = dict.fromkeys(signals or ["tools"], (TurnPair(before or turn(), after, stopped),))
    return diagnose("chat", standing, pairs, COMPARER, 0.01)


def told(*cases):
    return [(group.cause.count, group.cause.summary) for group in group_cases(cases)]


@pytest.mark.parametrize(
    ("after", "signal", "summary", "plain"),
    [
        (turn("find log pay"), "tools", "skips check", None),
        (turn("find check"), "tools", "stops without calling pay", "skips pay"),
        (turn("find mail pay"), "tools", "calls mail in place of check", None),
        (turn("find check pay pay"), "tools", "repeats a call to pay", None),
        (turn("find check pay ann"), "tools", "adds a call to ann", "adds a call to an unknown tool"),
        (turn("check find pay"), "tools", "makes the same calls in another order", None),
        (
            turn(amount="5"),
            "tools",
            'the argument amount of pay is "5" in place of 5',
            "the argument amount of pay has another type",
        ),
        (turn(to=[]), "tools", "the argument to of pay has fewer items", "the argument to of pay has other items"),
        (turn(ann=1), "tools", "the argument ann of pay is added, as 1", "an argument of pay is added"),
        (turn(answer="It is paid. Bye."), "answer", 'the answer adds "Bye."', "the answer adds a sentence"),
        (turn(answer='{"a": 1}'), "answer", "the answer is JSON in place of prose", None),
        (Evidence(error="no ann"), "errors", "fails: no ann", "fails with an error"),
        (
            Evidence(assertions=[AssertionResult("is short", True, "ann")]),
            "assertions",
            "breaks the rule: is short",
            None,
        ),
    ],
)
def test_each_kind_of_fault_is_named_with_and_without_trace_text(after, signal, summary, plain):
    [group] = group_cases([case(after, signal)])
    assert (group.cause.signal, group.cause.summary, group.cause.plain_summary) == (signal, summary, plain or summary)


def test_a_small_fault_is_kept_apart_and_worded_by_what_all_its_cases_share():
    cents = [case(turn(amount=100 * amount), before=turn(amount=amount)) for amount in range(1, 5)]
    large, small = (group.cause for group in group_cases([*cents, *[case(turn("find pay"))] * 96]))
    assert (large.summary, small.summary) == ("skips check", "the argument amount of pay is 100 times what it was")
    assert (small.traffic_share, small.example.before, small.example.after) == (0.04, "amount: 1", "amount: 100")


def test_a_skipped_tool_that_worsens_the_answer_is_told_once_even_where_only_the_answer_was_ruled_worse():
    after = turn("find pay", "Nothing was checked.", "It omits the fee.")
    assert told(case(after, "answer", "tools"), case(after, "answer")) == [(2, "skips check")]
    assert told(case(after, "answer")) == [(1, 'the judge finds the answer worse: "It omits the fee."')]


def test_what_follows_from_a_fault_is_not_taken_for_it():
    cases = [case(turn("find pay", amount=0))] * 3 + [case(turn("check pay", amount=0))] * 4
    assert told(*cases) == [(4, "skips find"), (3, "skips check")]
    assert told(case(turn("find check mail"), before=turn("find check"), stopped=True)) == [(1, "adds a call to mail")]


def test_cases_that_share_a_later_symptom_join_the_cause_that_has_it_first():
    skipping = [case(turn("find pay"))] * 5
    also_skipping = [case(turn(f"{tool} pay")) for tool in ("mail", "ann", "bob")]
    assert told(*skipping, *also_skipping) == [(8, "skips check")]


def test_reworded_answers_join_the_cause_of_a_sentence_that_is_another_cases_only_fault():
    openings = ("It is paid.", "All paid.", "That is done.", "We sent it.")
    cases = [case(turn(answer=f"{each} Wait a year.", reason="It is false."), "answer") for each in openings]
    assert told(*cases) == [(4, 'the answer adds "Wait a year."')]


def test_amounts_that_lost_their_cents_are_about_a_hundredth():
    cases = [case(turn(amount=cents // 100), before=turn(amount=cents)) for cents in (1699, 4950, 825)]
    assert told(*cases) == [(3, "the argument amount of pay is about 0.01 times what it was")]


def test_a_cause_never_quotes_the_reason_of_a_case_outside_it():
    def judged(outcome, figure):
        ruling = Judgement(outcome, f"It states {figure}, which nothing supports.")
        return case(Evidence(turn().tools, f"That is {figure} euros, {outcome}.", judgement=ruling), "answer")

    summaries = [summary for _, summary in told(*(judged("worse", n) for n in (1, 2, 3)), judged("different", 50))]
    assert "states 50" in summaries[1]


def test_a_difference_in_only_some_pairs_is_noise():
    pairs = [TurnPair(turn(), turn(calls, amount=0)) for calls in ("check pay", "find check pay", "find pay")]
    assert told(diagnose("chat", "broken", {"tools": pairs}, COMPARER)) == [
        (1, "the argument amount of pay is 0 in place of 5")
    ]


def test_rare_symptoms_are_told_with_their_family():
    assert told(case(turn("find pay")), case(turn("check pay"))) == [(2, "skips a call: check, find")]


def test_similar_reasons_of_the_judge_make_one_cause():
    reasons = [f"{side} omits the cancellation fee of {fee} euros." for side, fee in ("A1", "B2", "A3")]
    reasons += ["B leaves out the cancellation fee.", *["A is rude to the passenger."] * 3]
    cases = [case(turn(answer=f"It was {'so ' * n}good", reason=each), "answer") for n, each in enumerate(reasons)]
    (fees, fee), (insults, insult) = told(*cases)
    assert (fees, "cancellation fee" in fee, insults, "rude" in insult) == (4, True, 3, True)


@pytest.mark.parametrize(("ranks", "direction"), [((-1, 0), 1), ((0, -1), -1), ((0, 1), 1), ((1, 0), -1)])
def test_the_arms_are_contrasted_whichever_of_them_left_the_recording(ranks, direction):
    stored = [Replay(1, 0, arm, 0, "screen", Outcome(rank), turn(answer=str(arm))) for arm, rank in enumerate(ranks)]
    [pair] = telling_pairs(stored, 1, turn(), Metric.ANSWER, direction)
    assert (pair.before.answer, pair.after.answer) == ("0", "1")


def test_a_fixed_error_is_read_from_the_baseline():
    fix = case(turn(), "errors", before=Evidence(error="the reply is empty"), standing="fixed")
    assert told(fix) == [(1, "no longer fails: the reply is empty")]


def test_a_classifier_gets_a_cause_for_each_label_that_draws_cases_and_a_confusion_matrix():
    moves = [("fee", "other")] * 3 + [("bag", "other")] * 2 + [("bag", "fee")] * 3
    answers = [[json.dumps({"topic": label}) for label in move] for move in (*moves, ("fee", "fee"))]
    groups = group_cases(case(turn(answer=new), "answer", before=turn(answer=old)) for old, new in answers[:-1])
    summaries = ['the answer\'s topic is "other"', 'the answer\'s topic is "fee" in place of "bag"']
    assert [group.cause.summary for group in groups] == summaries
    matrix = Matrix.of(confusion_of(label_field(groups), answers))
    assert (matrix.columns[1:], matrix.rows) == (
        ["bag", "fee", "other"],
        [["bag", "-", "3", "2"], ["fee", "-", "1", "3"]],
    )
    assert confusion_of("", [(f"id{number}", "id") for number in range(9)]) is None


def test_erasing_a_case_takes_what_any_cause_quotes_of_it():
    regressed = candidate(name="gone")
    regressed.causes[0].cases.append("kept")
    report = without_cases(ending(regressed).report, {"gone"})
    assert QUOTED not in codec.encode_text(report)
    assert ([each.cases for each in report.causes], report.candidates[0].fixes) == ([["kept"]], [])


def test_a_cause_in_a_few_percent_of_cases_is_shown_however_many_are_larger():
    regressed = candidate(strata=10)
    regressed.causes = [cause(number, "a", "b", count) for number, count in enumerate([6] * 12 + [4, 1], 1)]
    causes = ReportView(ending(regressed).report).candidates[0].cause_lists[0]
    assert (causes.shown[-1].count, causes.rest) == (4, ["… and 1 more, covering 1 case"])


def test_blame_is_suggested_for_a_regression_and_accept_never_for_the_worst_candidate():
    def steps(*candidates):
        commands = (step.command for step in ReportView(ending(*candidates).report).next_steps)
        return [command for command in commands if command.startswith(("tracepin blame", "tracepin accept"))]

    bad, worse = candidate(name="bad"), candidate(name="worse")
    worse.balance.broken, worse.can_be_blamed, worse.blame = 9, True, None
    assert steps(worse) == ["tracepin blame 7", 'tracepin accept 7 --reason "..."']
    assert steps(worse, candidate("pass")) == ["tracepin blame 7 --model worse"]
    assert steps(worse, bad)[1:] == ['tracepin accept 7 --model bad --reason "..."']
    assert steps(bad, bad) == []

"""Which replay is shown for a case, what it is called, and what is quoted of it."""

from types import SimpleNamespace

import pytest

from tests.support.chats import calls, cases_of, chat, result, says, user
from tests.support.sample_reports import candidate, ending
from tracepin import codec
from tracepin.model.arm import Change
from tracepin.model.chat import ToolCall
from tracepin.model.judge import Judgement
from tracepin.model.metrics import Metric
from tracepin.model.replay import Difference, Evidence, Outcome, PairResult, Replay
from tracepin.model.report import Example
from tracepin.model.review import CaseResult
from tracepin.model.tool_rules import ToolRules
from tracepin.verdict.evidence import clearest, first_difference
from tracepin.verdict.quotes import quotes_of
from tracepin_console.reports.clear_cases import cards, clear_cases
from tracepin_console.reports.replay_labels import labels_of
from tracepin_console.web.case_page import shown_pair

SPEC = SimpleNamespace(tool_rules=ToolRules(), arms=[SimpleNamespace(change=Change())] * 2)
[CASE] = cases_of(chat(user(), calls("find"), result("find"), calls("pay"), result("pay"), says("Recorded.")))
WORSE = Judgement("worse", "It is wrong.", shown_as="A")


def replay(slot=0, arm=1, evidence=None, **outcome):
    return Replay(1, slot, arm, 0, "screen", Outcome(**outcome), evidence or Evidence(answer="Said."))


@pytest.mark.parametrize(
    ("shown", "words"),
    [
        (replay(rank=0), ["fine"]),
        (replay(answer_change=0), ["fine"]),
        (replay(pair=PairResult(0, 0, 0, 0)), ["fine"]),
        (replay(), ["answer not judged"]),
        (replay(unjudged="refused"), ["answer not judged"]),
        (replay(pair=PairResult(tools=0, tools_changed=0)), ["answer not judged"]),
        (replay(pair=PairResult(answer=0, tools=1)), ["worse tools", "answer not judged"]),
        (replay(arm=0, pair=PairResult(0, 0, 0, 0)), ["the pair's reference"]),
        (replay(evidence=Evidence(answer="Said.", judgement=Judgement("undecided")), rank=0), ["undecided answer"]),
        (replay(rank=0, unasserted="no key"), ["assertion not checked"]),
        (replay(evidence=Evidence(), unchecked="refused"), ["not replayed"]),
    ],
)
def test_a_replay_is_fine_only_if_it_was_checked(shown, words):
    assert [label.words for label in labels_of(shown, is_written=False)] == words


@pytest.mark.parametrize(
    ("standing", "signals", "given", "slot"),
    [
        ("regression", "answer tools", {"signal": "answer"}, 2),
        ("regression", "answer tools", {"signal": "tools"}, 3),
        ("regression", "answer tools", {}, 3),
        ("regression", "answer tools", {"signal": "tools", "pair": "1.1"}, 1),
        ("regression", "tokens", {}, 4),
        ("fixed", "answer", {}, 5),
        ("unchecked", "", {}, 0),
        ("same", "", {}, 1),
    ],
)
def test_a_case_opens_on_the_replay_that_shows_what_was_asked_for(standing, signals, given, slot):
    usual = {"input_tokens": 100, "output_tokens": 10, "rank": 0}
    outcomes = [{"unchecked": "refused"}, {}, {"rank": 1}, {"differing_calls": [], "tools_rank": 1}]
    outcomes += {"input_tokens": 90, "output_tokens": 50}, {"rank": -1}
    stored = [replay(1, 0, **usual), *(replay(number, **usual | each) for number, each in enumerate(outcomes))]
    case = CaseResult(1, 0, 0, "case", "all", standing, signals, queued=False)
    assert shown_pair(SimpleNamespace(given=given), case, stored)[1].slot == slot


def test_calls_that_an_error_prevented_are_no_difference():
    evidence = Evidence(difference=Difference(1, "never called find"), error="it was refused")
    assert first_difference(replay(evidence=evidence, erred=True)) is None
    assert first_difference(replay(evidence=evidence)) == evidence.difference


def test_a_difference_that_the_baseline_shares_is_not_given_as_the_reason():
    skipped = Difference(1, "called pay, expected find")
    old, new = (Evidence([[ToolCall("pay", {"amount": amount})]], "Said.", skipped) for amount in (5, 500))
    stored = [replay(0, 0, old, pair=PairResult(0, 0, 0, 0)), replay(0, 1, new, pair=PairResult(tools=1))]
    quotes = quotes_of(SPEC, CASE, stored, stored[1], Metric.TOOLS)
    assert quotes.problem == "against the baseline, step 1: pay.amount is 500, expected 5"
    assert (quotes.on_baseline, quotes.found) == ("pay(amount: 5)", "pay(amount: 500)")


def test_a_baseline_that_broke_off_is_neither_quoted_nor_said_to_be_the_other_side():
    new = Evidence([], "Said.", judgement=WORSE)
    stored = [replay(0, 0, Evidence(error="cut off"), erred=True), replay(0, 1, new, pair=PairResult(answer=1))]
    assert "against the recording" in quotes_of(SPEC, CASE, stored, stored[1], Metric.ANSWER).problem
    assert quotes_of(SPEC, CASE, stored, stored[1], Metric.TOOLS).on_baseline is None


def test_a_released_reports_better_baseline_is_not_called_the_recording():
    stored = {"case": "c", "stratum": "s", "signal": "answer", "worse": 3, "pairs": 3}
    stored |= {"problem": "the baseline improves on the recording, and the candidate does not"}
    stored |= {"expected": "Better.", "found": "Recorded.", "on_baseline": "Better."}
    example = codec.decode(codec.encode(stored), Example)
    assert (example.expected, example.on_baseline) == (None, "Better.")


@pytest.mark.parametrize("is_in_app", [True, False])
def test_every_failing_stratum_has_a_card(is_in_app):
    report = ending(candidate(strata=30)).report
    shown = cards(clear_cases(report, report.candidates[0]), is_in_app=is_in_app)
    assert {case.stratum for case in shown if case.signal == "tools"} == {each.name for each in report.strata}


def test_of_equally_bad_replays_the_one_with_the_commonest_tools_is_shown():
    made = [[[ToolCall(name, {})] for name in names.split()] for names in ("browse pay", "pay", "pay")]
    stored = [replay(slot, evidence=Evidence(tools), pair=PairResult(0, 0, 1, 0)) for slot, tools in enumerate(made)]
    assert clearest(stored, 1, Metric.TOOLS).slot == 1

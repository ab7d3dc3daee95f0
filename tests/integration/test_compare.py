"""Comparisons of recordings, from the stored traces to the report."""

import pytest

from tests.support.chats import calls, chat, result, says, user
from tracepin.errors import UsageError
from tracepin.services.erase import Filter, erase
from tracepin_console.api import Project


def conversation(release, number, *replies, **metadata):
    replies = replies or (calls("find"), result("find"), says("It is on its way."))
    metadata = {"release": release, "task": number, "topic": "ab"[number % 2]} | metadata
    return chat(user(f"Where is order {number}?"), *replies, id=f"{release}-{number}", metadata=metadata)


def failed(number):
    request = {"model": "desk", "messages": [user(f"Where is order {number}?")]}
    metadata = {"release": "new", "task": number, "topic": "ab"[number % 2]}
    return {"schema": 1, "id": f"new-{number}", "metadata": metadata} | {
        "calls": [{"request": request, "response": None, "error": "overloaded"}]
    }


@pytest.fixture
def compare(folder, project):
    def judge(request, _):
        question = request["messages"][-1]["content"]
        verdict = "b_better" if '"answer_a":"No idea' in question.replace('": ', '":') else "a_better"
        return f'{{"verdict": "{verdict if "No idea" in question else "different"}", "reason": "It does not help."}}'

    folder.model("judge", judge)

    def compare(new, **options):
        api = Project()
        api.import_traces(project.write_traces([*(conversation("old", number) for number in range(24)), *new]))
        return api.compare("release", "old", "new", **options)

    return compare


def new_set(first, make):
    return [make(number) if number < first else conversation("new", number) for number in range(24)]


def unhelpful(number):
    return conversation("new", number, calls("find"), result("find"), says("No idea, sorry about that."))


def test_pairs_are_judged_in_both_orders_and_erased_with_either_trace(compare, project):
    report = compare(new_set(8, unhelpful), pair_by="task")

    assert (report.verdict, report.balance.broken, report.cases) == ("regression", 8, 24)
    assert report.calls == {"candidate": 0, "baseline": 0, "judge": 2 * 8 + 1}
    assert not report.can_be_accepted
    with project.database() as database:
        erase(database, Filter(frozenset(f"new-{number}" for number in range(8))), for_real=True)
    assert b"No idea" not in (project.folder / ".tracepin/tracepin.db").read_bytes()


def test_a_cap_leaves_a_comparison_inconclusive_until_it_is_resumed(compare):
    assert compare(new_set(8, unhelpful), pair_by="task", max_calls=6).verdict == "inconclusive"
    assert Project().resume(max_calls=100).verdict == "regression"


@pytest.mark.parametrize(
    ("make", "pair_by", "verdict", "signal"),
    [
        (lambda number: conversation("new", number), None, "pass", None),
        (failed, None, "regression", "errors"),
        (lambda number: conversation("new", number, feedback="bad"), None, "regression", "answer"),
        (lambda number: conversation("new", number, says("It is on its way.")), None, "regression", "tools"),
        (lambda number: conversation("new", number, says("It is on its way.")), "task", "inconclusive", None),
        (lambda number: conversation("new", number, task=f"other {number}"), "task", "inconclusive", None),
        (lambda number: conversation("new", number, topic="c"), None, "inconclusive", None),
    ],
)
def test_verdicts(compare, make, pair_by, verdict, signal):
    report = compare(new_set(14, make), pair_by=pair_by)
    assert report.verdict == verdict
    assert {finding.signal for finding in report.candidates[0].regressions} == ({signal} if signal else set())


def test_an_axis_that_is_a_result_is_refused(compare):
    with pytest.raises(UsageError, match="cannot use the metadata key"):
        compare(new_set(0, None), by="error")

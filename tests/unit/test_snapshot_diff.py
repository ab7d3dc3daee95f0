import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tracepin.checks.snapshots.diff import Comparer, is_prose
from tracepin.checks.snapshots.values import plain
from tracepin.errors import UsageError

SENT, REWORDED = "Your refund has been sent.", "We have sent your refund."


class Status(StrEnum):
    OPEN = "The ticket is still open."
    SHUT = "The ticket has been closed."


class Point(NamedTuple):
    x: int


@dataclass
class Ticket:
    status: Status
    due: date


class Reply(BaseModel):
    ticket: Ticket
    refusal: str | None = None


def differing(stored, found, **patterns):
    """Each path that differs, with whether the judge decides."""
    kept = json.loads(json.dumps(plain(stored), allow_nan=False))
    return {each.path: each.by_meaning for each in Comparer(**patterns).differences(kept, plain(found))}


@pytest.mark.parametrize(
    "text",
    [
        SENT,
        "Thank you!",
        "Refund issued for the late train",
        "See https://example.com/help for the full terms",
        "Ihre Erstattung wurde überwiesen.",
        "Возврат уже отправлен.",
        "退款已经发出。",
        "您的退款将在三个工作日内退回原账户",
        "ご返金の手続きが完了しました。",
        "환불이 완료되었습니다.",
        "เราได้คืนเงินให้คุณเรียบร้อยแล้วค่ะ",
        "យើងបានបង្វិលប្រាក់ជូនអ្នករួចហើយ។",
        "आपका पैसा वापस भेज दिया गया है।",
        "تم إرسال المبلغ إلى حسابك.",
    ],
)
def test_prose_in_any_language_goes_by_meaning(text):
    assert is_prose(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Yes.",
        "in progress",
        "needs human review",
        "call_8f2kQ",
        "Acme Holdings Inc.",
        "1600 Pennsylvania Avenue NW, Washington, DC 20500",
        "Monday, 5 January 2027 at 10:00 a.m.",
        "lunes, 5 de enero de 2027",
        "2027年1月2日 星期六",
        "中华人民共和国",
        "กรุงเทพมหานคร",
        "https://zh.wikipedia.org/wiki/中华人民共和国全国人民代表大会常务委员会",
        "ana@example.com",
    ],
)
def test_ids_names_dates_addresses_and_labels_stay_exact(text):
    assert not is_prose(text)


@pytest.mark.parametrize(
    ("stored", "found"),
    [
        (True, 1),
        (0, False),
        (None, ""),
        ("1", 1),
        ([], {}),
        (0.1, 0.10000001),
        (float("nan"), "nan"),
        (Decimal("1.5"), 1.5),
        (date(2027, 1, 2), "2027-01-02"),
        (date(2027, 1, 2), {"$date": "2027-01-02"}),
        (Status.OPEN, Status.SHUT),
        ({1}, [1]),
        (b"a", b"b"),
        ('{"a": 1}', {"a": 1}),
        ('{"a": 1}', '```json\n{"a": 1}\n```'),
        (SENT, ""),
    ],
)
def test_scalars_and_kinds_are_exact(stored, found):
    assert differing({"at": [stored]}, {"at": [found]}) == {"at.0": False}


def test_every_difference_is_named():
    stored = {"gone": 1, "list": [1, 2], "text": SENT, "same": (1.0, {"b", "a"})}
    found = {"same": [1, {"a", "b"}], "text": REWORDED, "list": [1, 3, 4], "new": None}
    assert differing(stored, found) == {"gone": False, "list.1": False, "list.2": False, "text": True, "new": False}


def test_objects_become_readable_json():
    result = [Reply(ticket=Ticket(Status.OPEN, date(2027, 1, 2))), Point(1), {3: datetime(2027, 1, 2, tzinfo=UTC)}]
    assert plain(result) == [
        {"ticket": {"status": {"$enum": "Status.OPEN"}, "due": {"$date": "2027-01-02"}}},
        {"x": 1},
        {"3": {"$datetime": "2027-01-02T00:00:00+00:00"}},
    ]


def test_json_in_a_string_is_structure():
    stored, found = json.dumps({"n": 1, "why": SENT, "k": 2}), json.dumps({"k": 2, "why": REWORDED, "n": 2}, indent=1)
    assert differing({"arguments": stored}, {"arguments": found}) == {"arguments.n": False, "arguments.why": True}


def test_patterns_force_a_rule_and_the_most_specific_wins():
    stored = {"legal": SENT, "title": "Late train", "usage": {"in": 1, "out": 1}, "rows": [{"id": 1}]}
    found = {"legal": REWORDED, "title": "Delay", "usage": {"in": 2, "out": 2, "more": 1}, "rows": [{}]}
    patterns = {"exact": ["legal", "usage.in"], "meaning": "title", "ignore": ["usage", "rows.*.id"]}
    assert differing(stored, found, **patterns) == {"legal": False, "title": True, "usage.in": False}


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"ignore": "*"}, "nothing would be checked"),
        ({"exact": "txet"}, "matches nothing"),
        ({"exact": "text", "meaning": "text"}, "keep it in one"),
        ({"ignore": 3}, "takes a path"),
    ],
)
def test_patterns_that_weaken_a_check_unseen_are_refused(patterns, message):
    with pytest.raises(UsageError, match=message):
        Comparer(**patterns).require_fit({"text": SENT, "rows": []})


def test_a_pattern_may_lead_into_an_empty_list():
    assert Comparer(exact="rows.*.name").require_fit({"rows": []}) is None


def test_what_cannot_be_stored_is_refused():
    loop = []
    loop.append(loop)
    for result, message in [
        ({"a": [object()]}, "a.0 is of type object"),
        (loop, "itself"),
        ({1: 1, "1": 2}, "two keys"),
    ]:
        with pytest.raises(UsageError, match=message):
            plain(result)


keys = st.sampled_from(["a", "$json", "$$json", "$set", "$date", ""])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates() | st.sets(st.integers())


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8))
def test_a_result_matches_its_own_snapshot(result):
    assert differing(result, result) == {}

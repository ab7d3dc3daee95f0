"""Strata of traces that have no metadata, and what a suite leaves uncovered."""

import json

import pytest

from tests.support.chats import calls, chat, result, says, trace_of, user
from tracepin import codec
from tracepin.errors import UsageError
from tracepin.services import suite_files
from tracepin.services.coverage import coverage
from tracepin.services.erase import Filter, erase
from tracepin.services.pin import pin
from tracepin.services.refresh import refresh
from tracepin.services.traffic_drift import drift
from tracepin.store import suites, traces
from tracepin.store.database import Database

ASKED = {
    "refund": (
        "I am hannah weber, my login is hweber. Refund my ticket.",
        "Hannah Weber, hweber: your ticket refund is due.",
    ),
    "luggage": (
        "How heavy may my luggage be? Mail zed@mail.example",
        "Your luggage may be that heavy, zed@mail.example.",
    ),
    "bicycle": ("Where does my bicycle go?", "A bicycle goes in the last coach."),
}


@pytest.fixture
def database(tmp_path):
    with Database(f"sqlite:///{tmp_path}/tracepin.db") as database:
        yield database


def store(database, records):
    with database.write() as connection:
        traces.add(connection, [trace_of(record) for record in records])


def chats(topic, count, batch="a"):
    question, answer = ASKED[topic]
    return [chat(user(f"{question} R{n}"), says(answer), id=f"{topic}-{batch}{n}") for n in range(count)]


def sizes(suite):
    return {stratum.name: stratum.cases for stratum in suite.plan.strata}


def test_topics_are_named_by_common_words_and_keep_their_names(database, tmp_path):
    store(database, chats("refund", 20) + chats("luggage", 20))
    suite = pin(database, "desk", size=20).suite
    assert (suite.plan.axes, sizes(suite)) == (["auto_topic"], {"refund-ticket": 10, "heavy-luggage": 10})
    assert not any(personal in codec.encode_text(suite.plan) for personal in ("hannah", "weber", "zed", "example"))

    store(database, chats("refund", 5, "b") + chats("bicycle", 20))
    refreshed = refresh(database, "desk").suite
    with database.write() as connection:
        new = [member.stratum for member in suites.members(connection, refreshed.id) if "-b" in member.name]
        assert (sizes(refreshed), new) == (sizes(suite), ["refund-ticket"])
        assert [each.name for each in drift(database, connection, refreshed, 7).strata if each.remark == "new"] == [
            "other"
        ]
        suite_files.export(connection, refreshed, path := tmp_path / "desk.json")
        path.write_text(path.read_text().replace("refund-ticket", "money-back"))
        suite_files.load(connection, path, under_own_name=True)
    assert sizes(pin(database, "desk", size=30).suite) == {"money-back": 10, "heavy-luggage": 10, "bicycle": 10}

    erase(database, Filter(contains="bicycle"), for_real=True)
    with database.read() as connection:
        assert "bicycl" not in codec.encode_text(suites.find(connection, "desk").plan)


def test_requests_that_are_all_alike_have_no_topics(database):
    store(database, chats("refund", 20))
    assert sizes(pin(database, "desk", size=10).suite) == {"all": 10}
    with pytest.raises(UsageError, match="too few or too alike"):
        pin(database, "desk", size=10, axes=["topic"])


def test_strata_by_the_tool_called_and_by_a_field_of_the_answer(database):
    def labelled(number, label, *tools):
        steps = [message for tool in tools for message in (calls(tool), result(tool))]
        return chat(user(), *steps, says(json.dumps({"kind": {"label": label}, "id": number})), id=f"t{number}")

    store(database, [labelled(n, "bill", "find", "pay") for n in range(6)])
    store(database, [labelled(n, "faq", "find") for n in range(6, 10)] + [labelled(10, "spam"), labelled(11, "Ann")])
    assert sizes(pin(database, "tools", size=None, axes=["tool"]).suite) == {"pay": 6, "find": 4, "no-tools": 2}
    suite = pin(database, "labels", size=None, axes=["answer.kind.label"]).suite
    assert sizes(suite) == {"bill": 6, "faq": 4, "other": 2}
    assert "Ann" not in codec.encode_text(suite.plan)
    with pytest.raises(UsageError, match=r"no answer has a label at 'answer\.label'"):
        pin(database, "labels", size=None, axes=["answer.label"])

    with database.read() as connection:
        assert not any(each.remark for each in drift(database, connection, suite, 7).strata)
        assert coverage(database, connection, suite).missing == []


def test_coverage_lists_the_tools_and_labels_that_only_traffic_has(database):
    def labelled(number, label, *steps):
        return chat(user(), *steps, says(json.dumps({"label": label, "id": number})), id=f"t{number}")

    store(database, [labelled(n, "faq") for n in range(5)])
    suite = pin(database, "desk", size=None).suite
    store(database, [labelled(5, "bill", calls("pay"), result("pay")), labelled(6, "bill")])
    with database.read() as connection:
        missing = [
            (str(what), turns, example) for what, turns, example in coverage(database, connection, suite).missing
        ]
    assert missing == [("the label label=bill", 2, "t5"), ("the tool pay", 1, "t5")]

import json
from collections import Counter

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.chats import calls, chat, result, says, system, trace_of, user
from tests.support.stored_traces import all_traces
from tracepin.model.gaps import GapKind
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store import suites, tables, traces
from tracepin.store.traces import SaveResult
from tracepin.traces.formats import exported
from tracepin.traces.released_gaps import RELEASED_SENTENCES

AWKWARD = "你好 🚆 \0 \ud83d \\u0000 \u2028 '%s"
RICH = chat(
    *(system(), user([{"type": "text", "text": "Hi"}]), calls("find", seat=1), result("find"), says(), user(), says()),
    temperature=0.5,
    timestamp="2025-03-10T10:00:00Z",
    latency_ms=12.5,
    usage={"prompt_tokens": 9, "completion_tokens": 2},
    metadata={"topic": "seats"},
)
RICH_EXPORTED = json.loads(exported.write(trace_of(RICH)))


@pytest.fixture
def store(database, tmp_path):
    def store(*records):
        (path := tmp_path / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return import_files(database, [path], on_bad_record=lambda _: None).stored

    return store


def export(database):
    with database.read() as connection:
        return [json.loads(exported.write(trace)) for trace in all_traces(connection)]


def pinned_cases(database, **options):
    suite = pin(database, "all", size=None, **options).suite
    with database.read() as connection:
        return [case for _, case in suites.load_cases(connection, suite.id, range(suite.size))]


def talk(*answers):
    return chat(*(message for answer in answers for message in (user(), says(answer))))


def test_importing_again_or_from_an_export_changes_nothing(database, store):
    nameless = chat(id=None)
    assert store(RICH, nameless, RICH) == {SaveResult.NEW: 2, SaveResult.KNOWN: 1}
    first = export(database)
    assert RICH_EXPORTED in first
    assert store(RICH, nameless, *first) == {SaveResult.KNOWN: 4}
    assert export(database) == first


def test_a_failed_call_and_a_rewritten_history_are_kept(database, store):
    made = [
        {"request": {"messages": [system(), user("a")]}, "response": None, "error": "429"},
        {"request": {"messages": [system(), user("b")], "seed": 1}, "response": says(), "latency_ms": 5.0},
    ]
    store({"id": "t", "calls": made})
    assert export(database)[0]["calls"] == made


@pytest.mark.parametrize("together", [True, False])
def test_under_one_id_a_longer_conversation_replaces_and_another_is_kept_beside(database, store, together):
    records = [talk(*answers) for answers in ("a", "ab", "a", "x", "xy", "xz")]
    stored = store(*records) if together else sum(map(store, records), Counter())

    assert stored == {SaveResult.NEW: 1, SaveResult.EXTENDED: 2, SaveResult.KNOWN: 1, SaveResult.RENAMED: 2}
    assert store(*records) == {SaveResult.KNOWN: 6}
    assert sorted(case.reference.answer for case in pinned_cases(database)) == list("abxxyz")


def test_long_ids_that_differ_only_at_the_end_stay_apart(store):
    assert store(*(chat(id="x" * 9000 + end) for end in "ab")) == {SaveResult.NEW: 2}


def test_a_prompt_and_a_tool_list_are_stored_once(database, store):
    for batch in ("ab", "cd"):
        store(*(chat(system("THE PROMPT"), user(), says(), user(), says(), id=name) for name in batch))
    pinned_cases(database)
    with database.read() as connection:
        everything = str([connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables])
    assert (everything.count("THE PROMPT"), everything.count('"name":"pay"')) == (1, 1)


@pytest.mark.parametrize("text", [AWKWARD, AWKWARD.replace("\ud83d", "")], ids=["half an emoji", "valid Unicode"])
def test_any_text_and_number_survives_whole(database, store, text):
    metadata = {"topic": text, text: 10**30 + 1}
    messages = [system(text), user(text), calls("find", n=10**30 + 1), result("find", text), says(text)]
    store(chat(*messages, id=text, model=text, metadata=metadata, timestamp=1741600800))

    [trace], [case] = export(database), pinned_cases(database, axes=["topic", "model"])
    assert [*trace["calls"][-1]["request"]["messages"], trace["calls"][-1]["response"]] == messages
    assert trace["metadata"] == case.metadata == metadata
    assert (case.request["messages"], case.reference.answer) == (messages[:2], text)
    assert store(trace) == {SaveResult.KNOWN: 1}


def test_an_export_spans_pages(database, store, monkeypatch):
    monkeypatch.setattr(traces, "ROWS_AT_ONCE", 2)
    store(*(chat(id=name) for name in "aBcDe"))
    assert sorted(trace["id"] for trace in export(database)) == sorted("aBcDe")


def places(value):
    """Every container inside a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


words = st.sampled_from(["", AWKWARD, "user", "tool", "assistant", "type", "text", "function", "name", "find", "1e999"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged_records(draw):
    holder = [json.loads(json.dumps(draw(st.sampled_from([RICH, RICH_EXPORTED]))))]
    container, key = draw(st.sampled_from(list(places(holder))))
    container[key] = draw(json_values)
    return holder[0]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(damaged_records(), min_size=15, max_size=15))
def test_a_record_with_any_value_anywhere_is_skipped_or_else_pinned_and_exported(database, store, records):
    with database.write() as connection:
        connection.execute(sa.delete(tables.traces))
    store(chat(id="sound"), *records)

    assert pinned_cases(database)
    stored = export(database)
    assert store(*stored).total() == len(stored) == len(export(database))


@pytest.mark.parametrize("is_request_log", [False, True])
def test_a_gap_that_was_stored_as_a_sentence_gets_its_kind(database, store, monkeypatch, is_request_log):
    answered = {"request": {"model": "desk", "messages": [user()]}, "response": '{"choices": [{"mess'}
    record = answered if is_request_log else chat(user(), calls("ship"), result("ship"), says())
    kind = GapKind.CUT_LOGGED_RESPONSE if is_request_log else GapKind.UNDEFINED_TOOL
    with monkeypatch.context() as released:
        released.setattr(GapKind, "gap", lambda kind, name="": RELEASED_SENTENCES[kind].format(name))
        store(record)
    [stored] = export(database)
    assert stored["calls"][0]["gap_kinds"][0] == kind.name
    assert store(record) == {SaveResult.KNOWN: 1}

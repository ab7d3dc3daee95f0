"""What is stored and exported grows with the input, and comes back whole."""

import json
import random

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from tests.support.chats import calls, cases_of, chat, result, says, system, trace_of, user
from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.chat import ShapeError
from tracepin.model.suite import Plan
from tracepin.packing import Packer, Unpacker
from tracepin.services import suite_files
from tracepin.services.erase import Filter, erase
from tracepin.services.pin import pin
from tracepin.store import parts, suites, traces
from tracepin.store.database import Database
from tracepin.store.traces import SaveResult
from tracepin.traces.formats import exported

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 25_000}}


def long_chat(name, turns=24):
    messages = [system(), user([{"type": "text", "text": f"Look, {name}."}, IMAGE]), says()]
    for turn in range(turns):
        said = f"{name} {turn} " + "word " * 140
        lookup = [calls("find", turn=turn), result("find", said + "found")] if turn % 3 == 0 else []
        messages += [user(said + "?"), *lookup, says(said + ".")]
    return chat(*messages, id=name, metadata={"own": {"$shared": ["a" * 32]}})


def store(database, *records):
    with database.write() as connection:
        return traces.add(connection, [trace_of(record) for record in records])


def stored_bytes(database):
    with database.read() as connection:
        sizes = (f"SELECT coalesce(sum(length(body)), 0) FROM {table}" for table in ("traces", "cases", "shared_parts"))
        return sum(connection.scalar(sa.text(size)) for size in sizes)


def pinned_cases(database, name="desk"):
    with database.read() as connection:
        return [case for _, case in suites.members_with_cases(connection, suites.find(connection, name).id)]


def test_a_long_conversation_takes_about_its_own_size_everywhere_and_comes_back_whole(database, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 150_000)  # so that a batch ends inside a conversation
    records = [long_chat("one"), long_chat("two")]
    size = len(json.dumps(records))
    store(database, *records)
    suite = pin(database, "desk", size=None, axes=["model"]).suite

    assert stored_bytes(database) < 2 * size
    assert pinned_cases(database) == [case for record in records for case in cases_of(record)]
    with database.read() as connection:
        loaded = list(traces.load(connection, ["one", "two"]))
        suite_files.export(connection, suite, tmp_path / "desk.json")
    assert loaded == [trace_of(record) for record in records]
    lines = [exported.write(trace) for trace in loaded]
    assert sum(map(len, lines)) < 2 * size
    assert [exported.read(codec.decode(line)) for line in lines] == loaded
    assert codec.decode(exported.write(loaded[0], plain=True))["calls"][-1]["request"] == loaded[0].calls[-1].request
    assert store(database, *records) == [SaveResult.KNOWN] * 2

    assert (tmp_path / "desk.json").stat().st_size < 2 * size
    before = stored_bytes(database)
    with database.write() as connection:
        suite_files.load(connection, tmp_path / "desk.json", under_own_name=False)
    assert pinned_cases(database, "desk.file") == pinned_cases(database)
    assert stored_bytes(database) == before


def test_a_version_with_another_model_copies_no_message(database):
    store(database, record := long_chat("one"))
    suite, before = pin(database, "desk", size=None, axes=["model"]).suite, stored_bytes(database)
    changed = [("desk", replace(case, request=case.request | {"model": "new"})) for case in cases_of(record)]
    with database.write() as connection:
        suites.add(connection, "desk", suite.plan, changed)
    assert stored_bytes(database) - before < 1500 * len(changed)


def test_an_erasure_takes_the_parts_that_only_its_conversation_had(database):
    store(database, long_chat("kept", 9), long_chat("secret", 9))
    pin(database, "desk", size=None, axes=["model"])
    with database.write() as connection:  # Then only the cases hold the parts.
        connection.execute(sa.text("DELETE FROM traces"))
    erase(database, Filter(contains="secret 3"), for_real=True)

    with database.read() as connection:
        assert not [body for body in connection.scalars(sa.text("SELECT body FROM shared_parts")) if "secret" in body]
    assert pinned_cases(database) == cases_of(long_chat("kept", 9))


def test_a_database_with_whole_rows_is_repacked_and_loses_nothing(database_url, monkeypatch):
    record = long_chat("one", 12)
    with monkeypatch.context() as earlier, Database(database_url) as database:
        earlier.setattr(parts, "body_of", lambda packer, value, whole, limit: whole.decode())
        with database.write() as connection:
            traces.add(connection, [trace_of(record)])
            suites.add(connection, "desk", Plan([], 0, []), [("all", case) for case in cases_of(record)])
            connection.execute(sa.text("ALTER TABLE case_results DROP COLUMN is_held"))
            connection.execute(sa.text("UPDATE alembic_version SET version_num = '0007'"))
        before = stored_bytes(database)

    with Database(database_url) as database:
        assert stored_bytes(database) < 2 * len(json.dumps(record)) < before / 5
        assert pinned_cases(database) == cases_of(record)
        assert store(database, record) == [SaveResult.KNOWN]
        with database.read() as connection:
            assert list(traces.load(connection, ["one"])) == [trace_of(record)]


def test_an_ordinary_trace_and_suite_stay_plain(database, tmp_path):
    store(database, record := long_chat("one", 4))
    with database.read() as connection:
        suite_files.export(connection, pin(database, "desk", size=None).suite, tmp_path / "desk.json")
    assert json.loads((tmp_path / "desk.json").read_text())["format"] == 1
    assert codec.decode(exported.write(trace_of(record)))["schema"] == 1


def random_value(chance, depth=0):
    kind = chance.randrange(6 if depth < 3 else 3)
    if kind < 3:
        return (chance.randrange(9), "a" * 32, chance.choice("xy") * chance.choice((255, 256)))[kind]
    if kind == 3:
        return [random_value(chance, depth + 1) for _ in range(chance.choice((0, 1, 9, 22)))]
    return {chance.choice(("$shared", "key")): random_value(chance, depth + 1) for _ in range(2)}


def test_any_value_is_restored_even_if_it_looks_like_a_reference():
    chance = random.Random(0)
    for value in (random_value(chance) for _ in range(400)):
        packed = codec.encode((packer := Packer()).share(value))
        unpacker = Unpacker({digest: codec.decode(body) for digest, body in packer.parts.items()})
        assert unpacker.expand(codec.decode(packed)) == value


def packed_trace(shared, *added, kept=0):
    request = {"kept_messages": kept, "added_messages": list(added)}
    return {"schema": 2, "id": "t", "shared": shared, "calls": [{"request": request, "response": says()}]}


DOUBLING = {"0": [user("x" * 10_000)]} | {str(n): [{"$shared": [str(n - 1)] * 2}] for n in range(1, 60)}


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (packed_trace({}, user({"$shared": "gone"})), "gone is not under shared"),
        (packed_trace({"text": "Hello"}, {"$shared": ["text"]}), "is not a list"),
        (packed_trace({}, user(), kept=3), "keeps more messages than the call before it has"),
        (packed_trace(DOUBLING, {"$shared": ["59"]}), "unpack to over 256 MiB"),
        (packed_trace({}) | {"calls": [{"request": {"messages": [user()]}}]}, "needs kept_messages and added_messages"),
    ],
)
def test_a_damaged_packed_trace_is_refused(record, problem):
    with pytest.raises(ShapeError, match=problem):
        exported.read(record)


def test_a_packed_suite_file_whose_parts_hold_each_other_is_refused(database, tmp_path):
    loop = [{"$shared": ["loop"]}]
    (path := tmp_path / "desk.json").write_text(json.dumps({"format": 2, "shared": {"loop": loop}, "cases": [loop]}))
    with pytest.raises(UsageError, match="is not a suite file"), database.write() as connection:
        suite_files.load(connection, path, under_own_name=True)

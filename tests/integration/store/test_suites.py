import pytest

from tests.support.chats import calls, chat, result, says, trace_of, user
from tracepin.errors import UsageError
from tracepin.model.suite import Stratum
from tracepin.services.pin import pin
from tracepin.store import suites, traces
from tracepin.store.database import Database

TRAFFIC = [chat(id=f"t{n}", metadata={"topic": "faq" if n % 20 else "refund", "user": n}) for n in range(300)]


def store(database, records):
    with database.write() as connection:
        traces.add(connection, [trace_of(record) for record in records])


def cases(database, reference):
    with database.read() as connection:
        suite = suites.find(connection, reference)
        return [case for _, case in suites.load_cases(connection, suite.id, range(suite.size))]


def test_a_rare_stratum_gets_more_than_its_share_and_keeps_its_production_weight(database):
    store(database, TRAFFIC)
    suite = pin(database, "desk", size=40).suite

    assert (suite.plan.axes, suite.plan.strata) == (["topic"], [Stratum("faq", 30, 285), Stratum("refund", 10, 15)])
    with database.read() as connection:
        assert suites.find(connection, "desk") == suite
        members = [(member.name, member.stratum) for member in suites.members(connection, suite.id)]
    assert members == [(case.name, case.metadata["topic"]) for case in cases(database, "desk")]


def test_the_draw_depends_on_the_seed_and_not_on_the_order_of_import(database, tmp_path):
    with Database(f"sqlite:///{tmp_path}/other.db") as other:
        for each, records in ((database, TRAFFIC), (other, TRAFFIC[::-1])):
            store(each, records)
            pin(each, "desk", size=20)
        pin(other, "reseeded", size=20, seed=1)
        assert cases(database, "desk") == cases(other, "desk") != cases(other, "reseeded")


def test_a_version_stays_as_it_was_when_its_traces_change(database):
    store(database, [chat(metadata={"topic": "old"})])
    pin(database, "desk", size=None)
    first = cases(database, "desk")
    store(database, [chat(user(), says(), user(), says(), metadata={"topic": "new"})])

    assert pin(database, "desk", size=None).suite.version == 2
    assert cases(database, "desk@1") == first
    assert [case.name for case in cases(database, "desk")] == ["t", "t#2"]
    with pytest.raises(UsageError, match="the latest versions are desk@2"):
        cases(database, "desk@3")


def test_turns_with_gaps_are_left_out_and_counted(database):
    with pytest.raises(UsageError, match="run `tracepin import"):
        pin(database, "desk", size=5)
    store(database, [chat(user(), calls("undefined"), result("undefined"), says(), id="gap")])
    with pytest.raises(UsageError, match="stored turns have gaps"):
        pin(database, "desk", size=5)
    store(database, [chat()])
    pinned = pin(database, "desk", size=5)
    assert (pinned.suite.size, pinned.left_out_for_gaps) == (1, 1)


@pytest.mark.parametrize(
    ("name", "size", "axis", "said"),
    [
        ("desk", 300, "user", "over 200 strata"),
        ("desk", 1, "topic", "cannot cover 2 strata"),
        ("desk@2", 10, "topic", "is not a valid suite name"),
    ],
)
def test_a_refused_pin_says_why_and_leaves_no_version(database, name, size, axis, said):
    store(database, TRAFFIC)
    with pytest.raises(UsageError, match=said):
        pin(database, name, size=size, axes=[axis])
    with database.read() as connection:
        assert suites.latest(connection) == []

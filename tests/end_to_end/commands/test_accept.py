"""What `accept` carries over, takes back and refuses."""

import pytest

from tracepin.errors import UsageError
from tracepin.services.accept import accept
from tracepin.services.import_traces import import_files
from tracepin.services.refresh import refresh
from tracepin.services.undo import undo
from tracepin.store import suites
from tracepin_console.demo import rail_desk


def cases(connection, reference="desk"):
    return list(suites.members_with_cases(connection, suites.find(connection, reference).id))


def test_an_accepted_stratum_holds_across_a_refresh_and_can_be_undone(project):
    project.pin([*rail_desk.conversations(4, topic="refund"), *renamed("l", 4, "luggage")])
    project.start("run", "desk", "--append-prompt", "Smile.", "--model", "twin", "--no-baseline").wait()
    with project.database() as database:
        with database.write() as connection:
            accept(connection, 1, "Intended.", strata=["refund"], arm=1, confirmed=True)
        later = [
            each | {"timestamp": "2099-01-01T00:00:00Z"}
            for each in (*renamed("a", 2, "refund"), *renamed("b", 2, "luggage"))
        ]
        import_files(database, [project.write_traces(later)], on_bad_record=pytest.fail)
        assert refresh(database, "desk", 0.5).cases == 4

        def baselines():
            return {
                (member.stratum, case.request["model"], case.request["messages"][0]["content"].endswith("Smile."))
                for member, case in cases(connection)
            }

        with database.write() as connection:
            assert baselines() == {("refund", "twin", True), ("luggage", "desk", False)}
            suite = undo(connection, 1).suite
            assert baselines() == {("refund", "desk", False), ("luggage", "desk", False)}
            assert (suite.size, suite.contents.accepted, suite.plan.adoptions) == (8, 0, [])
            with pytest.raises(UsageError, match="nothing to undo"):
                undo(connection, 1)


def renamed(prefix, count, topic):
    return [
        each | {"id": prefix + each["id"]} for each in rail_desk.conversations(count, topic=topic, seed=ord(prefix))
    ]


def test_an_unfinished_run_is_refused_and_a_broken_must_is_named(project):
    project.pin(4, topic="refund")
    project.configure(assertions=[{"must": [{"calls": "check_fare_rules"}]}])
    project.tracepin("run", "desk", "--model", "hasty", "--max-calls", 8, expect=3)
    assert "tracepin resume 1" in project.tracepin("accept", 1, "--reason", "Intended.", expect=2).output
    project.tracepin("resume", 1, "--max-calls", 5000, expect=1)
    output = project.tracepin("accept", 1, "--reason", "Intended.", "--yes").output
    assert "Accepting cannot help with `must" in output
    assert "as desk@3" in project.tracepin("accept", 1, "--undo").output
    with project.database() as database, database.read() as connection:
        assert cases(connection) == cases(connection, "desk@1")


def test_accepting_a_run_on_a_budget_moves_the_whole_suite(project):
    project.pin(300, topic="luggage")
    project.configure(prices={name: {"input": 10, "output": 10} for name in ("desk", "twin", "judge")})
    replayed = project.tracepin("run", "desk", "--model", "twin", "--budget", 1, "--seed", 1).report["cases_replayed"]
    with project.database() as database, database.write() as connection:
        accepted = accept(connection, 1, "Cheaper.", arm=1, confirmed=True)
    assert 0 < accepted.not_replayed == 300 - replayed
    assert [recorded.model for recorded in accepted.suite.contents.models] == ["twin"]
    assert [each.strata for each in accepted.suite.plan.adoptions] == [[]]

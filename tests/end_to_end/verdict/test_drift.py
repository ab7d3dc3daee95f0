"""`tracepin drift`, and the scheduler's periodic check."""

from tests.support import changes
from tests.support.changes import STEADY, WRONG
from tracepin.config.project import load_config
from tracepin.errors import Exit
from tracepin_console.demo.provider import Model
from tracepin_console.runs import runner
from tracepin_scheduler.drift_schedule import check_drift


def drift(folder, *words, expect=0):
    ended = folder.tracepin("drift", "desk", *words, "--json", "report.json", expect=expect)
    ended.output = " ".join(ended.output.split())
    return ended


def test_drift_is_caught_and_never_becomes_the_reference_by_itself(folder):
    folder.project.pin(changes.traffic(luggage=12))
    changes.rule(folder.project, changes.by_figure)
    folder.provider.models["desk"] = Model(WRONG, latency_s=0)
    assert "Nothing was stored." in drift(folder, expect=1).output
    folder.provider.models["desk"] = Model(STEADY, latency_s=0)
    assert "Replays are now stored" in drift(folder).output
    assert drift(folder).report["calls"]["baseline"] == 0

    stored = folder.project.query("SELECT * FROM baselines")
    changes.wrong_on(folder.project, "desk", range(4))
    folder.provider.models["desk"].served_as = "desk-2"
    ended = drift(folder, expect=1)
    assert ended.report["balance"]["broken_cases"] == [f"chat-{number}" for number in range(4)]
    assert "now serves desk-2, in place of desk" in ended.output
    assert folder.project.query("SELECT * FROM baselines") == stored

    assert "--reset" in folder.tracepin("accept", "4", "--reason", "No.", "--yes", expect=2).output
    assert "has no verdict yet" in " ".join(folder.tracepin("run", "desk", "--failed", expect=2).output.split())
    drift(folder, "--reset")
    drift(folder)


def test_a_first_check_fails_a_small_stratum_that_has_broken_whole(folder):
    folder.project.pin(changes.traffic(timetable=7, luggage=10))
    changes.rule(folder.project, changes.by_figure)
    changes.wrong_on(folder.project, "desk", range(7))
    assert drift(folder, expect=1).regressed == {"answer": {"timetable"}}


def test_the_scheduler_checks_once_a_period_and_announces_once(folder):
    folder.project.pin(changes.traffic(luggage=3))
    announced = []
    with folder.project.database() as database:
        check_drift(load_config(), database, announced.append)
        assert not folder.project.query("SELECT id FROM runs")

        folder.project.configure(drift={"suites": ["desk", "gone"]})
        config = load_config()
        check_drift(config, database, announced.append)
        runner.run_to_end(config, database, 1)
        for _ in range(2):
            check_drift(config, database, announced.append)
    assert [result.exit_code for result in announced] == [Exit.USAGE, Exit.PASS]
    assert folder.project.query("SELECT id FROM runs") == [(1,)]

"""`blame` and `--mutate` through real runs over HTTP, in this process."""

import json

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from tracepin.config.project import Config
from tracepin.model.chat import text_of
from tracepin.model.run import RunRequest
from tracepin.store import runs
from tracepin_console.cli import main
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_console.reports.edits import show_mutated
from tracepin_console.reports.text import terminal
from tracepin_console.runs import runner
from tracepin_console.runs.blame import with_blame
from tracepin_console.runs.mutate import mutate

RULE = "Check the fare rules before a refund."
PROMPT = f"Be kind.\n\n{RULE}\n\nSay [bold]goodbye[/bold]."
STEADY = rail_desk.Desk(wrong_figure=0, extra_lookup=0)


def desk(request, rng):
    skips = RULE not in text_of(request["messages"][0])
    return rail_desk.Desk(0, 0, skipped_check=skips)(request, rng)


@pytest.fixture
def config(project, folder):
    project.provider.models |= {"desk": Model(desk, 0), "judge": Model(rail_desk.judge, 0)}
    project.configure(prices={name: {"input": 3, "output": 15} for name in ("desk", "judge")})
    records = list(rail_desk.conversations(5, topic="refund", desk=STEADY))
    for record in records:
        record["messages"][0]["content"] = PROMPT
    project.pin(records)
    return Config.model_validate(project.config)


def blame(*options):
    ended = CliRunner().invoke(main, ["blame", "1", "--json", "-", *options])
    return ended.exit_code, json.loads(ended.stdout or "null"), ended.stderr


def test_blame_names_a_removed_line_keeps_it_in_the_report_and_leaves_no_other_mark(project, config):
    prompt = PROMPT.replace(RULE, "") + "\nUse short words.\nSmile."
    with project.database() as database:
        run_id = runner.start_run(config, database, RunRequest(suite="desk", system_prompt=prompt))
        report = runner.run_to_end(config, database, run_id).report
        cached = project.query("SELECT * FROM baselines")
        project.provider.served.clear()

        code, found, shown = blame()
        assert code == 0, shown
        assert [(edit["removed"], edit["verdict"]) for edit in found["edits"]] == [
            (RULE, "harmful"),
            ("", "harmless"),
            ("", "harmless"),
        ]
        assert "Line 3 of the old system prompt causes the regression; with it reverted, 5 of 5 cases recover." in shown
        assert found["calls"] == project.provider.served.total() < sum(report.calls.values())

        code, capped, _ = blame("--max-calls", "10")
        assert (code, capped["calls"], {edit["verdict"] for edit in capped["edits"]}) == (3, 10, {"unknown"})
        assert "the budget is spent" in capped["summary"]
        code, _, shown = blame("--model", "other")
        assert code == 2
        assert "new system prompt" in shown

        with database.read() as connection:
            assert runs.report(connection, run_id).candidates[0].blame.summary == found["summary"]
            assert [run.id for run in runs.newest(connection)] == [run_id]
        assert project.query("SELECT * FROM baselines") == cached
    hidden = CliRunner().invoke(main, ["runs", "show", "1", "--no-trace-text", "--json", "-"])
    assert RULE not in hidden.output
    assert CliRunner().invoke(main, ["traces", "delete", "--contains", "Be kind", "--yes"]).exit_code == 0
    assert RULE not in str(project.query("SELECT spec, report FROM runs"))


def test_mutate_lists_the_paragraphs_that_no_case_needs(project, config, capsys):
    with project.database() as database:
        mutated = mutate(config, database, "desk", 5)
        starved = mutate(config, database, "desk", 0.001)
    assert [bool(each.noticed_by) for each in mutated.paragraphs] == [False, True, False]
    assert starved.cost <= 0.001
    show_mutated(terminal(), mutated)
    unnoticed = "line 1 of the system prompt: Be kind.\nline 5 of the system prompt: Say [bold]goodbye[/bold]."
    assert f"No case detects the removal of:\n{unnoticed}" in capsys.readouterr().out
    show_mutated(terminal(), starved)
    shown = capsys.readouterr().out
    assert "Not tried" in shown
    assert "No case detects" not in shown


def test_a_run_can_blame_within_its_own_caps_and_keeps_its_exit_code(project, folder, config):
    folder.write("new.txt", PROMPT.replace(RULE, "") + "\nSmile.")
    run = ("run", "desk", "--system-prompt", "new.txt", "--blame", "--seed", "1")
    report = folder.tracepin(*run, expect=1).report
    assert [edit["verdict"] for edit in report["candidates"][0]["blame"]["edits"]] == ["harmful", "harmless"]

    project.provider.served.clear()
    with project.database() as database:
        with database.write() as connection:
            connection.execute(sa.text(f"UPDATE runs SET max_calls = {sum(report['calls'].values()) + 10}"))
            stored = runs.report(connection, 1)
        assert "the budget is spent" in with_blame(config, database, stored).candidates[0].blame.summary
    assert project.provider.served.total() == 10

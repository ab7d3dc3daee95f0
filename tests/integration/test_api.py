import asyncio
import signal

import pytest

from tests.support.chats import chat, says, user
from tracepin.errors import UsageError
from tracepin_console.api import Project


def test_a_notebook_imports_pins_runs_and_reads_inside_its_event_loop(folder, project, monkeypatch):
    monkeypatch.setattr("tracepin_console.runs.runner.stop_gently_on_signals", pytest.fail)
    folder.model("mute", lambda *_: "")
    project.configure(judge=False)
    handler, api = signal.getsignal(signal.SIGTERM), Project()

    async def cell():
        api.import_traces(
            project.write_traces(
                [chat(user(f"Order {n}?"), says(f"Order {n}?"), id=f"t{n}", model="echo") for n in range(3)]
            )
        )
        return api.run(api.pin("desk"), model="mute", no_baseline=True)

    report = asyncio.run(cell())

    assert report.verdict == "regression"
    assert api.report(report.run) == report
    broken = api.cases(report, standing="regression")
    assert {record.name for record in broken} == set(report.candidates[0].failed_cases)
    assert broken[0].candidate[0].evidence.error == "the reply is empty"
    assert broken[0].case.question.startswith("Order")
    assert signal.getsignal(signal.SIGTERM) is handler


def test_wrong_input_raises(folder, project):
    (project.folder / "bad.jsonl").write_text('{"messages": 1}\n')
    with pytest.raises(UsageError, match="line 1"):
        Project().import_traces("bad.jsonl")
    with pytest.raises(UsageError, match="modle"):
        Project().run("desk", modle="twin")
    with pytest.raises(UsageError, match="no config"):
        Project("elsewhere.yaml")

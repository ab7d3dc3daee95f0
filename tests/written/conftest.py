import json
import textwrap

import pytest
from click.testing import CliRunner

from tests.support.project import Ended
from tracepin_console.cli import main
from tracepin_console.demo.provider import Model


def say(text):
    return {"role": "assistant", "content": text}


class Folder:
    """The project, with its commands run in this process: these tests make many small runs."""

    def __init__(self, project):
        self.project, self.provider, self.path = project, project.provider, project.folder
        self.requests = []

    def write(self, name, text):
        (self.path / name).write_text(textwrap.dedent(text), "utf-8")

    def model(self, name, reply, **settings):
        """`reply` takes the request and a generator of chance, and gives a message or its text."""

        def answer(request, rng):
            self.requests.append(request)
            return say(said) if isinstance(said := reply(request, rng), str) else said

        self.provider.models[name] = Model(answer, latency_s=0.001, **settings)

    def tracepin(self, *words, expect=0):
        report = self.path / "report.json"
        words = (*words, "--json", report.name) if words[0] == "run" else words
        result = CliRunner().invoke(main, words)
        assert result.exit_code == expect, result.output
        return Ended(expect, result.output, json.loads(report.read_text()) if report.exists() else None)


@pytest.fixture
def folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("DESK_KEY", project.env["DESK_KEY"])
    monkeypatch.setattr("tracepin_console.driving.stop_gently_on_signals", lambda: None)  # pytest keeps its own
    made = Folder(project)
    made.model("echo", lambda request, _: " / ".join(message["content"] or "" for message in request["messages"]))
    return made

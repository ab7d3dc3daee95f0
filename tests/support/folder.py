"""A project whose commands run in this process, for tests that make many small runs."""

import json
import subprocess
import textwrap

from click.testing import CliRunner

from tests.support.project import Ended
from tracepin_console.cli import main
from tracepin_console.demo.provider import Model


def say(text):
    return {"role": "assistant", "content": text}


class Folder:
    def __init__(self, project):
        self.project, self.provider, self.path = project, project.provider, project.folder
        self.requests = []

    def write(self, name, text):
        (self.path / name).write_text(textwrap.dedent(text), "utf-8")

    def commit(self):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Change"]):
            subprocess.run(["git", *words], cwd=self.path, check=True)

    def model(self, name, reply, **settings):
        """`reply` takes the request and a generator of chance, and gives a message or its text."""

        def answer(request, rng):
            self.requests.append(request)
            return say(said) if isinstance(said := reply(request, rng), str) else said

        self.provider.models[name] = Model(answer, latency_s=0.001, **settings)

    def tracepin(self, *words, expect=0):
        report = self.path / "report.json"
        words = (*words, "--json", report.name) if words[0] in ("run", "resume") else words
        result = CliRunner().invoke(main, words)
        assert expect in (None, result.exit_code), result.output
        return Ended(result.exit_code, result.output, json.loads(report.read_text()) if report.exists() else None)

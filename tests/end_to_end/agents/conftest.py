import shutil
import subprocess
from pathlib import Path

import pytest

from tests.end_to_end.cluster.conftest import cluster
from tests.support.project import KEY
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import Desk

__all__ = ["cluster"]

_recorded = {}  # the files of each version of the agent, which is recorded only once


class App:
    """A git repository that holds the agent, with twelve of its conversations recorded and pinned."""

    def __init__(self, project, *edits):
        self.project, self.source = project, project.folder / "desk_agent.py"
        self._real_calls = project.folder.with_name(f"{project.folder.name}-real-calls.log")
        project.provider.models["desk"] = Model(Desk(wrong_figure=0, extra_lookup=0), latency_s=0.001)
        project.env["REAL_CALLS"] = str(self._real_calls)
        # The guard lets this file be written, so that it shows whether a tool's stub held by itself.
        self._real_calls.touch()
        self.replay_settings = {"allow": [str(self._real_calls)]}
        project.configure(replay=self.replay_settings)
        shutil.copy(Path(__file__).with_name(self.source.name), self.source)
        for old, new in edits:
            self.edit(old, new)
        self.git("init", "-q")
        self.commit()
        if edits not in _recorded:
            _recorded[edits] = self._record()
        (project.folder / "traces").mkdir(exist_ok=True)
        for name, content in _recorded[edits].items():
            (project.folder / "traces" / name).write_bytes(content)
        project.tracepin("import", "traces")
        project.tracepin("pin", "desk", "--all", "--by", "topic")
        project.provider.served.clear()

    def _record(self):
        project = self.project
        production = {"OPENAI_BASE_URL": project.provider.base_url, "OPENAI_API_KEY": KEY, "WITH_SDK": "1"}
        assert project.spawn([project.python, self.source], env=project.env | production).wait().code == 0
        assert "issue_refund" in self.real_calls()
        self._real_calls.write_text("")
        return {path.name: path.read_bytes() for path in (project.folder / "traces").iterdir()}

    def git(self, *words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        subprocess.run(["git", *identity, *words], cwd=self.project.folder, check=True)

    def commit(self):
        self.git("add", self.source.name)
        self.git("commit", "-q", "-m", "Change the agent")

    def edit(self, old, new):
        assert old in self.source.read_text()
        self.source.write_text(self.source.read_text().replace(old, new))

    def plant_bug(self):
        """It refunds another booking than the one that the model named."""
        call = "            outcome = FUNCTIONS"
        self.edit(call, f'            arguments["booking"] += "0" * (name == "issue_refund")\n{call}')

    def real_calls(self):
        return self._real_calls.read_text().split()


@pytest.fixture
def app(project):
    return App(project)

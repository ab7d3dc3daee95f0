"""Runs the steps of action.yml in order, as GitHub's runner would, with its cache and artifacts kept in memory."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.end_to_end.github.api import NUMBER, REPOSITORY, TOKEN

TOP = Path(__file__).parents[3]
ACTION = yaml.safe_load((TOP / "action.yml").read_text())


def github_env(folder, api, head, *, source=REPOSITORY):
    """The variables of a job for a pull request."""
    pull = {"number": NUMBER, "head": {"sha": head, "repo": {"full_name": source}}, "base": {"ref": "main"}}
    (folder / "event.json").write_text(json.dumps({"pull_request": pull}))
    return {
        "RUNNER_TEMP": str(folder),
        "GITHUB_ACTION_PATH": str(TOP),
        "GITHUB_API_URL": api.url,
        "GITHUB_SERVER_URL": "https://github.example",
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": "41",
        "GITHUB_SHA": "f" * 40,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
    }


def take_outputs(env):
    path = Path(env["GITHUB_OUTPUT"])
    text = path.read_text() if path.exists() else ""
    path.write_text("")
    found = re.findall(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", text, re.MULTILINE | re.DOTALL)
    return {name: line or block for name, line, _, block in found}


@dataclass
class Job:
    context: dict
    code: int = 0
    log: str = ""
    summary: str = ""
    artifact: dict = field(default_factory=dict)

    def fill(self, text):
        return re.sub(r"\$\{\{ (.+?) \}\}", lambda found: self.value(found[1]), text)

    def value(self, name):
        return self.context.get(name, "") if name.startswith("steps.") else self.context[name]

    def holds(self, condition):
        terms = [re.fullmatch(r"(\S+) ([=!])= '(.*)'", term).groups() for term in condition.split(" && ")]
        return all((self.value(name).lower() == text) == (sign == "=") for name, sign, text in terms)

    @property
    def outputs(self):
        return {name: self.fill(output["value"]) for name, output in ACTION["outputs"].items()}


class Runner:
    is_installed = True  # pip is slow and needs an index, so the tests' own Python supplies tracepin

    def __init__(self, temp, api, env):
        self.temp, self.api, self.env, self.caches = temp, api, env, {}
        self.python = sys.executable

    def run(self, workspace, head, inputs, matrix=None):
        self._start_afresh()
        env = self.env | github_env(self.temp, self.api, head)
        job = Job({"github.token": TOKEN, "toJSON(matrix)": json.dumps(matrix)})
        assert inputs.keys() <= ACTION["inputs"].keys()
        defaults = {name: job.fill(each.get("default", "")) for name, each in ACTION["inputs"].items()}
        job.context |= {f"inputs.{k}": v for k, v in (defaults | {"python": self.python} | inputs).items()}
        for step in ACTION["runs"]["steps"]:
            if job.code == 0 and ("if" not in step or job.holds(step["if"])):
                outputs = self._shell(job, step, workspace, env) if "run" in step else self._use(job, step)
                job.context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        job.summary = (self.temp / "summary").read_text()
        assert "Traceback" not in job.log, job.log
        return job

    def _start_afresh(self):
        shutil.rmtree(self.temp, ignore_errors=True)
        (self.temp / "tracepin").mkdir(parents=True)
        (self.temp / "summary").touch()
        if self.is_installed:
            (self.temp / "tracepin/installed").write_text(f"{TOP} {self.python}\n")

    def _shell(self, job, step, workspace, env):
        own = {name: job.fill(value) for name, value in step["env"].items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        ended = subprocess.run(command, cwd=workspace, env=env | own, capture_output=True, text=True, timeout=240)
        job.log += ended.stdout + ended.stderr
        job.code = 0 if step.get("continue-on-error") else ended.returncode
        return take_outputs(env)

    def _use(self, job, step):
        given = {name: job.fill(str(value)) for name, value in step["with"].items()}
        path = Path(given["path"])
        match step["uses"].partition("@")[0]:
            case "actions/cache/restore":
                for (key, saved_from), content in self.caches.items():  # the newest wins
                    if key.startswith(given["restore-keys"]) and saved_from == path:
                        path.write_bytes(content)
            case "actions/cache/save":
                self.caches.setdefault((given["key"], path), path.read_bytes())
            case "actions/upload-artifact":
                job.artifact = {file.name: file.read_text() for file in path.iterdir()}
                return {"artifact-url": f"https://github.example/artifacts/{given['name']}"}
            case other:
                raise AssertionError(f"no stand-in for {other}")
        return {}

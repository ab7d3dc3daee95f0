"""Containers as plain processes: what a manifest says, with only its addresses and mount points moved."""

import http.client
import json
import re
import sys
from pathlib import Path

from tests.support.project import INHERITED
from tests.support.servers import free_port
from tracepin_console.demo import rail_desk

CHECKOUT = Path(__file__).parents[3]


def instructions(name):
    """The arguments of each Dockerfile instruction of this name, in order."""
    return re.findall(rf"^{name} (.*)$", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)


def in_image(argv):
    programs = {"tracepin": [sys.executable, "-m", "tracepin_console"], "python": [sys.executable]}
    return [*programs.get(argv[0], argv[:1]), *argv[1:]]


def through_entrypoint(args):
    return json.loads(instructions("ENTRYPOINT")[-1]) + args


def get(port, path, headers=None, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("POST" if body else "GET", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Container:
    def __init__(self, project, name, env, *, ports=(), mounts=None, working_dir=None):
        self._project, self._mounts = project, mounts or {}
        self.ports = {int(port): free_port() for port in ports}
        self.home = project.folder / name
        self.home.mkdir()
        self._folder = Path(self._moved(working_dir)) if working_dir else self.home
        self.env = {name: project.env[name] for name in INHERITED if name in project.env} | {"HOME": str(self.home)}
        self.env |= {name: self._mounted(value) for name, value in env.items()}

    def _mounted(self, text):
        for target, source in self._mounts.items():
            text = text.replace(target, str(source))
        return text

    def _moved(self, word):
        word = re.sub(r"\b\d{4}\b", lambda port: str(self.ports.get(int(port[0]), port[0])), word)
        return self._mounted(word.replace("0.0.0.0", "127.0.0.1"))

    def start(self, argv):
        return self._project.spawn(in_image([self._moved(word) for word in argv]), env=self.env, folder=self._folder)

    def exec(self, line):
        """A shell line, in which `tracepin` is the image's command."""
        define = f'tracepin() {{ "{sys.executable}" -m tracepin_console "$@"; }}'
        ended = self._project.spawn(["sh", "-c", f"{define}; {line}"], env=self.env, folder=self._folder).wait()
        assert ended.code == 0, ended.output


def assert_gives_a_verdict(project, scheduler, broker_url, model, meanwhile=lambda triggered: None):
    """The manual's steps: import and pin inside the scheduler, then trigger from outside with only the broker."""
    traces = project.write_traces(rail_desk.conversations(40, topic="refund"))
    scheduler.exec(f"tracepin import - < '{traces}' && tracepin pin desk --all --by topic")
    outside = Container(project, "ci", {"TRACEPIN_BROKER": broker_url})
    words = ["trigger", "desk", "--model", model, "--timeout", "100"]
    triggered = project.start(*words, env=outside.env, folder=outside.home)
    meanwhile(triggered)
    ended = triggered.wait()
    assert ended.code == 1, ended.output
    assert set(ended.regressed) == {"tools"}
    assert project.provider.served.total() == sum(ended.report["calls"].values())


def assert_takes_traces(port, token):
    def status(headers):
        return get(port, "/v1/traces", {"Content-Type": "application/json"} | headers, b'{"resourceSpans": []}')[0]

    assert (status({}), status({"Authorization": f"Bearer {token}"})) == (401, 200)

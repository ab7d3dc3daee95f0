"""Follows a page as its reader would: saves its files, types its commands into bash, and compares what they print."""

import json
import re
import shlex
import sys
from pathlib import Path

from tests.end_to_end.docs.pages import blocks
from tests.support.servers import wait_for

# The only commands that are not run. They install something, or need a container engine or Kubernetes.
CANNOT_RUN_HERE = ("pip ", "scripts/demo", "scripts/test", "docker ", "helm ", "kubectl ")
EXIT_CODE = re.compile(r"# exits (\d)")
ADDRESS = re.compile(r"(\w+)://\S+")
SAVE_VARIABLES = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


def shape(line):
    """A line without what differs from run to run: its figures and commits, its padding, and how fine a pass is."""
    line = re.sub(r"@[0-9a-f]{8}\b", "@COMMIT", line)
    line = re.sub(r"\$?\d+(?:[,.]\d+)*", "N", line)
    return " ".join(re.sub(r"(?<=  )(pass~|better)(?=  | *$)", "pass", line).split())


def unseen_lines(shown, printed):
    seen = set(map(shape, printed.splitlines())) | {"", "…"}
    return [line for line in shown.splitlines() if shape(line) not in seen]


class Reader:
    def __init__(self, project, servers=None):
        """`servers` has the test's own address for each scheme that the page uses."""
        self.project, self.servers = project, servers or {}
        self._variables = project.folder / ".variables.json"
        project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"

    def follow(self, page, chapter=None):
        printed = ""
        for block in blocks(page, chapter):
            if block.file_name:
                (self.project.folder / block.file_name).write_text(block.text)
            elif block.language == "sh":
                printed = "".join(self.type(each) for each in block.commands if not each.startswith(CANNOT_RUN_HERE))
            elif block.language == "text":
                unseen = unseen_lines(block.text, printed)
                assert not unseen, f"{page} shows {unseen}, but its commands printed:\n{printed}"

    def type(self, line):
        # An address with no server of the test's own is a KeyError, so that no page can reach anything else.
        line = ADDRESS.sub(lambda address: self.servers[address[1]], line)
        command = line.partition("  #")[0].strip()
        if command.endswith("&"):
            return self._serve(command.removesuffix("&"))
        save = shlex.join([sys.executable, "-IS", "-c", SAVE_VARIABLES, str(self._variables)])
        ended = self.project.spawn(
            ["bash", "-a", "-o", "pipefail", "-c", f"{line}\ncode=$?; {save}; exit $code"]
        ).wait()
        expected = int(stated[1]) if (stated := EXIT_CODE.search(line)) else 0
        assert ended.code == expected, f"`{line}` exited with {ended.code}:\n{ended.output}"
        self.project.env = json.loads(self._variables.read_text())
        return ended.output

    def _serve(self, command):
        started = self.project.spawn(["bash", "-c", command])

        def is_serving():
            assert started.process.poll() is None, started.output
            return "serving the queue" in started.output

        wait_for(is_serving, command)
        return ""

"""A user's folder, in which `tracepin` runs as a real process against a simulated provider."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import sqlalchemy as sa
import yaml

from tests.support.databases import new_store
from tests.support.forking import Forked, ForkServer
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk

KEY = "sk-test-0123456789abcdef"
TRACEPIN = (sys.executable, "-m", "tracepin_console")
INHERITED = ("PATH", "HOME", "TMPDIR", "LANG")


@dataclass
class Ended:
    code: int
    output: str  # standard output and error together
    report: dict | None

    @property
    def regressed(self):
        """Each signal that regressed, with the strata that it blames."""
        return {
            name: {stratum for stratum, own in signal["strata"].items() if own["verdict"] == "regression"}
            for name, signal in self.report["signals"].items()
            if signal["verdict"] == "regression"
        }


class Command:
    """A process in a group of its own, so that its children end with it."""

    def __init__(self, argv, folder, env, log, report=None, forks=False):
        self._log, self._report = log, report
        with log.open("w") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            if tuple(argv[:3]) == TRACEPIN and forks:
                self.process = Forked(argv[3:], folder, env, log)
            else:
                self.process = subprocess.Popen(argv, cwd=folder, env=env, start_new_session=True, **streams)

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8")

    def wait(self, seconds=120):
        try:
            code = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"no end in {seconds} s:\n{self.output}") from None
        assert "Traceback" not in self.output, self.output
        has_report = self._report and self._report.exists()
        return Ended(code, self.output, json.loads(self._report.read_text()) if has_report else None)

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)
            self.process.wait()


class Project:
    python = sys.executable
    forks = True

    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | {"DESK_KEY": KEY}
        self.env["PYTEST_ADDOPTS"] = "-p no:langsmith_plugin"  # It comes with an example's framework, and loads slowly.
        self.config = {
            "providers": {"main": {"base_url": provider.base_url, "api_key_env": "DESK_KEY", "max_in_flight": 64}},
            "judge": {"model": "judge"},
        }
        self._commands, self._numbers, self._fork_server = [], count(), None
        self.configure()

    def configure(self, *, main=(), **settings):
        """Set top-level settings, and with `main` those of the provider."""
        self.config |= settings
        self.config["providers"]["main"].update(main)
        (self.folder / "tracepin.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))

    def skip_ramp(self):
        """Give a rate limit that is never reached. With none, each command spends its first calls looking for one."""
        self.configure(main={"rpm": 10**7})

    def fork_in_scripts(self):
        """Let `tracepin` start at once from a shell or a script too. There it gets no signals, and no `ulimit`."""
        self._fork_server = ForkServer()
        self.env["PYTHONPATH"] = str(self._fork_server.folder)

    def write_traces(self, records, name="traces.jsonl"):
        path = self.folder / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def database(self):
        if "TRACEPIN_DATABASE" not in self.env and not (self.folder / ".tracepin").exists():
            shutil.copytree(new_store(), self.folder / ".tracepin")
        return Database(self.env.get("TRACEPIN_DATABASE", f"sqlite:///{self.folder}/.tracepin/tracepin.db"))

    def query(self, statement):
        with self.database() as database, database.read() as connection:
            return [tuple(row) for row in connection.execute(sa.text(statement))]

    def pin(self, records=80, name="desk", size=None, **options):
        """Import these records, or that many of the desk's conversations, and pin them by topic."""
        records = rail_desk.conversations(records, **options) if isinstance(records, int) else records
        with self.database() as database:
            import_files(database, [self.write_traces(records)], on_bad_record=_fail)
            return pin(database, name, size=size, axes=["topic"]).suite

    def spawn(self, argv, *, env=None, folder=None, report=None):
        log = self.folder / f"command-{next(self._numbers)}.log"
        place = folder or self.folder, env or self.env
        self._commands.append(Command(list(map(str, argv)), *place, log, report, self.forks))
        return self._commands[-1]

    def start(self, *words, **where):
        """Start `tracepin`. A command that gives a verdict also writes its JSON report."""
        report = None
        if words[0] in ("run", "resume", "trigger") and "--json" not in words:
            report = self.folder / f"report-{next(self._numbers)}.json"
            words = (*words, "--json", report)
        return self.spawn([self.python, "-m", "tracepin_console", *words], report=report, **where)

    def tracepin(self, *words, expect=0, **where):
        ended = self.start(*words, **where).wait()
        assert ended.code == expect, ended.output
        return ended

    def close(self):
        for command in self._commands:
            command.kill()
        if self._fork_server:
            self._fork_server.close()
            self._fork_server = None


def _fail(fault):
    raise AssertionError(fault)

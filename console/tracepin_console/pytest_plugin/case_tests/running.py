"""One `tracepin run` for a file's tests. It is a process of its own, since a run takes over signals and threads."""

import fcntl
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tracepin import codec
from tracepin.errors import Exit
from tracepin.model.report import Report, RunResult
from tracepin_console.pytest_plugin.folders import project_folder

REFUSED_OPTIONS = ("--smoke", "--case", "--stratum", "--tag", "--failed", "--dry-run")


def run_once(path: Path, selection: list[str], config: pytest.Config) -> RunResult:
    options = shlex.split(config.getoption("--tracepin"))
    if refused := [word for word in options if word.partition("=")[0] in REFUSED_OPTIONS]:
        return RunResult(Exit.USAGE, f"with {refused[0]}, tests would pass that were not run; choose tests with -k")
    words = [str(path), *selection, *options]
    if not hasattr(config, "workerinput"):
        return _run(words, project_folder(path, config))
    # Under xdist, the first worker to come runs it, and the others read how it ended.
    shared = Path(config.option.basetemp).parent
    with (shared / f"tracepin-{codec.fingerprint([config.workerinput['testrunuid'], words])}").open("a+b") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        kept.seek(0)
        if not (stored := kept.read()):
            kept.write(stored := codec.encode(_run(words, project_folder(path, config))))
        return codec.decode(stored, RunResult)


def _run(words: list[str], folder: Path) -> RunResult:
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "report.json")
        command = [sys.executable, "-m", "tracepin_console", "run", *words, "--json", str(written)]
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        said = (done.stdout or done.stderr).decode(errors="replace").strip()
        if written.exists():
            return RunResult(Exit(done.returncode), said, codec.decode(written.read_bytes(), Report))
    return RunResult(Exit.UNFINISHED, said)

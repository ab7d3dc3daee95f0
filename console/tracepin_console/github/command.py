"""Build and run the Action's tracepin command, and turn its exit code into a result."""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.report import Report
from tracepin_console.github import results, workflow
from tracepin_console.github.gate import GateInputs
from tracepin_console.github.results import Result
from tracepin_console.github.workflow import PullRequest

REPORTS = {"--json": "report.json", "--junit": "junit.xml", "--markdown": "report.md", "--html": "report.html"}
REFUSED = {
    **dict.fromkeys(REPORTS, "the output reports names the folder with every report"),
    **dict.fromkeys(("--trace-text", "--no-trace-text"), "use the input trace-text"),
    **dict.fromkeys(("--dry-run", "--help", "-h"), "it checks nothing"),
    "--baseline-ref": "use the input baseline-ref, which also fetches it",
}
COMPLAINT = re.compile(r"(?:tracepin|Error): (.+)")


def split_args(text: str) -> list[str]:
    try:
        words = shlex.split(text.replace("\\\n", ""))
    except ValueError as error:
        raise UsageError(f"the input args cannot be split into words ({error}); check its quotes") from None
    for word in words:
        if (option := word.partition("=")[0]) in REFUSED:
            raise UsageError(f"take {option} out of the input args: {REFUSED[option]}")
    return words


def trigger_options(gate: GateInputs, args: Sequence[str], pull: PullRequest | None) -> list[str]:
    """Give the options of `trigger`. A re-run job keeps its key, and attaches to its run unless its inputs differ."""
    repository = os.environ["GITHUB_REPOSITORY"]
    key = f"{repository}/{os.environ['GITHUB_RUN_ID']}/{codec.fingerprint([gate.id, args])[:16]}"
    if not pull:
        return ["--key", key, "--commit", os.environ["GITHUB_SHA"]]
    return ["--key", key, "--commit", pull.head, "--pull-request", f"{repository}#{pull.number}"]


def execute(gate: GateInputs, words: Sequence[str], *, trace_text: bool) -> Result:
    verb, *options = words
    reports = [f"{option}={gate.reports / name}" for option, name in REPORTS.items()]
    env = {name: value for name, value in os.environ.items() if trace_text or name != "TRACEPIN_AGENT_OUTPUT"}
    privacy = "--trace-text" if trace_text else "--no-trace-text"
    exit_code, complaint = _follow([verb, privacy, *reports, *options, "--", gate.suite], env)
    kind = results.BY_EXIT_CODE.get(exit_code, results.UNFINISHED)
    if (report := gate.reports / REPORTS["--json"]).exists() and kind is not results.UNFINISHED:
        return Result(kind, _regressed(codec.decode(report.read_bytes(), Report)))
    if kind in (results.PASS, results.REGRESSION):  # Python itself exits with 1 when it cannot start
        kind = results.UNFINISHED
    return Result(kind, complaint or f"tracepin ended with {exit_code} and no verdict; see the log")


def _follow(words: Sequence[str], env: dict[str, str]) -> tuple[int, str]:
    """Run tracepin, and copy its output to the log. Give the exit code and the last error message."""
    command, complaint = [sys.executable, "-P", "-m", "tracepin_console", *words], ""
    with (
        workflow.commands_ignored(),
        subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        ) as process,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled job signals only this process
            signal.signal(number, lambda received, _: process.send_signal(received))
        for line in process.stdout or ():
            print(line, end="", flush=True)
            complaint = found[1] if (found := COMPLAINT.match(line)) else complaint
    return process.returncode, complaint


def _regressed(report: Report) -> str:
    places = (
        f"{finding.signal} in {finding.stratum or 'the whole suite'}"
        for candidate in report.candidates
        for finding in candidate.regressions
    )
    return ", ".join(dict.fromkeys(places))

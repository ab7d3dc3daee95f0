"""The Action's second step: run tracepin, and leave the verdict in the reports, the outputs and an annotation."""

import os
import re
import shlex
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence

from tracepin import codec
from tracepin.config.project import OVERRIDES, load_config
from tracepin.errors import TracepinError, UsageError
from tracepin.model.report import Report
from tracepin_console.github import baseline, workflow
from tracepin_console.github.gate import (
    BY_EXIT_CODE,
    MISCONFIGURED,
    PASS,
    REGRESSION,
    SKIPPED,
    UNFINISHED,
    GateInputs,
    Result,
    current,
)
from tracepin_console.github.workflow import PullRequest

MAX_DEPTH = 2**31 - 1
REPORTS = {"--json": "report.json", "--junit": "junit.xml", "--markdown": "report.md", "--html": "report.html"}
REFUSED = {
    **dict.fromkeys(REPORTS, "the output reports names the folder with every report"),
    **dict.fromkeys(("--trace-text", "--no-trace-text"), "use the input trace-text"),
    **dict.fromkeys(("--dry-run", "--help", "-h"), "a dry run checks nothing"),
    "--baseline-ref": "use the input baseline-ref, which also fetches it",
}
COMPLAINT = re.compile(r"(?:tracepin|Error): (.+)")


def main() -> None:
    gate, pull = current(), workflow.pull_request()
    try:
        result = _run(gate, pull)
    except TracepinError as error:
        result = Result(BY_EXIT_CODE[error.exit_code], str(error))
    except Exception:  # left to Python, it would end with 1, as a regression does
        traceback.print_exc()
        result = Result(UNFINISHED, "the Action itself failed; see the log")
    if not gate.markdown.exists():
        gate.markdown.write_text(result.as_markdown(), encoding="utf-8")
    _announce(gate, result, pull)


def _announce(gate: GateInputs, result: Result, pull: PullRequest | None) -> None:
    kind = result.kind
    lines = [f"{gate.label}: {result.detail}" if result.detail else gate.label, kind.advice]
    if kind is MISCONFIGURED and pull and pull.is_from_fork:
        lines.append("A pull request from a fork gets no secrets, so it has no provider key and no broker.")
    workflow.annotate(kind.level, f"tracepin: {kind.title}", "\n".join(lines))
    workflow.set_outputs({"verdict": kind.verdict, "exit-code": int(kind.exit_code), "reports": gate.reports})


def _run(gate: GateInputs, pull: PullRequest | None) -> Result:
    switches = {name: workflow.switch_input(name) for name in ("trace-text", "cache", "upload", "comment")}
    args = split_args(workflow.text_input("args"))
    _enter(gate)
    ref = workflow.text_input("baseline-ref")
    paths = [line.strip() for line in workflow.text_input("paths").splitlines() if line.strip()]
    compared = pull.base_branch if pull and paths and not ref else ref
    if compared:
        commit = baseline.fetch(compared, _depth() if ref else 1, pull)
        if paths and not baseline.differs(commit, paths):
            return Result(SKIPPED, f"no change to {', '.join(paths)} against {compared}")
        args = ["--baseline-ref", commit, *args] if ref else args
    return _replay(gate, pull, args, trace_text=switches["trace-text"], cache=switches["cache"])


def _replay(
    gate: GateInputs, pull: PullRequest | None, args: Sequence[str], *, trace_text: bool, cache: bool
) -> Result:
    if broker := workflow.text_input("broker"):
        os.environ[OVERRIDES["broker"]] = broker
    config = load_config()
    if config.broker:
        words = ["trigger", *trigger_options(gate, args, pull), *args]
        return _execute(gate, words, trace_text=trace_text)
    if cache and config.database.startswith("sqlite"):
        return _run_cached(gate, config.database, args, trace_text=trace_text)
    return _execute(gate, ["run", *args], trace_text=trace_text)


def _run_cached(gate: GateInputs, database_url: str, args: Sequence[str], *, trace_text: bool) -> Result:
    from tracepin.store.database import Database  # slow to import, and other paths need no database
    from tracepin_console.github import caching

    with Database(database_url) as database:
        caching.restore(gate, database)
        result = _execute(gate, ["run", *args], trace_text=trace_text)
        if result.kind not in (MISCONFIGURED, UNFINISHED):
            workflow.set_outputs({"cache-key": caching.save(gate, database)})
    return result


def _enter(gate: GateInputs) -> None:
    if not gate.suite:  # GitHub does not enforce `required`
        raise UsageError("the input suite is empty; name a suite file, a case file or a suite on the cluster")
    try:
        os.chdir(gate.working_directory)
    except OSError as error:
        raise UsageError(
            f"cannot enter {gate.working_directory}: {error.strerror}; check the input working-directory"
        ) from None


def _depth() -> int:
    depth = workflow.text_input("baseline-depth")
    if not (depth.isdecimal() and 0 < int(depth) <= MAX_DEPTH):
        raise UsageError(f"the input baseline-depth is {depth!r}; give a number of commits, such as 500")
    return int(depth)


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


def _execute(gate: GateInputs, words: Sequence[str], *, trace_text: bool) -> Result:
    verb, *options = words
    reports = [f"{option}={gate.reports / name}" for option, name in REPORTS.items()]
    env = {name: value for name, value in os.environ.items() if trace_text or name != "TRACEPIN_AGENT_OUTPUT"}
    privacy = "--trace-text" if trace_text else "--no-trace-text"
    exit_code, complaint = _follow([verb, privacy, *reports, *options, "--", gate.suite], env)
    kind = BY_EXIT_CODE.get(exit_code, UNFINISHED)
    if (report := gate.reports / REPORTS["--json"]).exists() and kind is not UNFINISHED:
        return Result(kind, _regressed(codec.decode(report.read_bytes(), Report)))
    if kind in (PASS, REGRESSION):  # Python itself exits with 1 when it cannot start
        kind = UNFINISHED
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
            if found := COMPLAINT.match(line):
                complaint = found[1]
    return process.returncode, complaint


def _regressed(report: Report) -> str:
    places = (
        f"{finding.signal} in {finding.stratum or 'the whole suite'}"
        for candidate in report.candidates
        for finding in candidate.regressions
    )
    return ", ".join(dict.fromkeys(places))

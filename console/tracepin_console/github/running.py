"""The second step: reach a verdict, and leave it in the reports, the outputs and an annotation."""

import os
import traceback
from collections.abc import Sequence

from tracepin.config.project import OVERRIDES, load_config
from tracepin.errors import TracepinError, UsageError
from tracepin_console.github import baseline, command, results, workflow
from tracepin_console.github.gate import GateInputs, current
from tracepin_console.github.results import Result
from tracepin_console.github.workflow import PullRequest

MAX_DEPTH = 2**31 - 1
# On the reader's machine, the report's run number would name some other run.
RUN_IS_GONE = "The job's database ended with it. For a command that takes a run's number, first run it on your machine."


def main() -> None:
    gate, pull = current(), workflow.pull_request()
    try:
        result = _run(gate, pull)
    except TracepinError as error:
        result = Result(results.BY_EXIT_CODE[error.exit_code], str(error))
    except Exception:  # left to Python, it would end with 1, as a regression does
        traceback.print_exc()
        result = Result(results.UNFINISHED, "the Action itself failed; see the log")
    if not gate.markdown.exists():
        gate.markdown.write_text(result.as_markdown(), encoding="utf-8")
    _announce(gate, result, pull)


def _announce(gate: GateInputs, result: Result, pull: PullRequest | None) -> None:
    kind = result.kind
    lines = [f"{gate.label}: {result.detail}" if result.detail else gate.label, kind.advice]
    if kind is results.MISCONFIGURED and pull and pull.is_from_fork:
        lines.append("A pull request from a fork gets no secrets, so it has no provider key and no broker.")
    workflow.annotate(kind.level, f"tracepin: {kind.title}", "\n".join(lines))
    workflow.set_outputs({"verdict": kind.verdict, "exit-code": int(kind.exit_code), "reports": gate.reports})


def _run(gate: GateInputs, pull: PullRequest | None) -> Result:
    switches = {name: workflow.switch_input(name) for name in ("trace-text", "cache", "upload", "comment")}
    args = command.split_args(workflow.text_input("args"))
    _enter(gate)
    ref = workflow.text_input("baseline-ref")
    paths = [line.strip() for line in workflow.text_input("paths").splitlines() if line.strip()]
    if compared := ref or (pull.base_branch if pull and paths else ""):
        commit = baseline.fetch(compared, _depth() if ref else 1, pull)
        if paths and not baseline.differs(commit, paths):
            return Result(results.SKIPPED, f"no change to {', '.join(paths)} against {compared}")
        args = ["--baseline-ref", commit, *args] if ref else args
    return _replay(gate, pull, args, trace_text=switches["trace-text"], cache=switches["cache"])


def _replay(
    gate: GateInputs, pull: PullRequest | None, args: Sequence[str], *, trace_text: bool, cache: bool
) -> Result:
    if broker := workflow.text_input("broker"):
        os.environ[OVERRIDES["broker"]] = broker
    config = load_config()
    if config.broker:
        words = ["trigger", *command.trigger_options(gate, args, pull), *args]
        return command.execute(gate, words, trace_text=trace_text)
    is_own_database = config.database.startswith("sqlite")
    if is_own_database and cache:
        result = _run_cached(gate, config.database, args, trace_text=trace_text)
    else:
        result = command.execute(gate, ["run", *args], trace_text=trace_text)
    if is_own_database and result.kind not in (results.PASS, results.MISCONFIGURED) and gate.markdown.exists():
        with gate.markdown.open("a", encoding="utf-8") as report:
            report.write(f"\n{RUN_IS_GONE}\n")
    return result


def _run_cached(gate: GateInputs, database_url: str, args: Sequence[str], *, trace_text: bool) -> Result:
    from tracepin.store.database import Database  # slow to import, and other paths need no database
    from tracepin_console.github import caching

    with Database(database_url) as database:
        caching.restore(gate, database)
        result = command.execute(gate, ["run", *args], trace_text=trace_text)
        if result.kind not in (results.MISCONFIGURED, results.UNFINISHED):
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

"""What `runs list` and `runs show` print."""

from collections.abc import Iterator
from functools import partial

from rich.text import Text

from tracepin import codec
from tracepin.model.judge import Judgement
from tracepin.model.replay import Replay
from tracepin.model.run import BASELINE, RunSpec, Status
from tracepin.services.selection import select
from tracepin.services.similar_traffic import load_similar
from tracepin.store import replays, runs, shards, similar_turns, suites
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin_console.reports.output import Output
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.reports.terminal import STYLES
from tracepin_console.reports.text import call_lines, message_lines, one_line, print_section, table, terminal
from tracepin_scheduler.lifecycle import result_of


def show_runs(connection: Connection, suite_name: str | None, limit: int) -> None:
    rows: list[list[str | Text]] = []
    for row in run_rows(connection, runs.newest(connection, suite=suite_name, limit=limit)):
        result = Text(row.result + ("" if row.is_gate else " (no gate)"), STYLES.get(row.result, ""))
        facts = f"{row.run.created_at:%Y-%m-%d %H:%M}", f"{row.suite.name}@{row.suite.version}", row.change
        rows.append([str(row.run.id), *facts, result, f"{row.calls:,}", (row.commit or "")[:8]])
    columns = ("run", "started (UTC)", "suite", "change", "result", "calls", "commit")
    terminal().print(table(columns, rows, numbers=("run", "calls")) if rows else "No runs yet.")


def show_run(connection: Connection, run_id: int, output: Output) -> None:
    run, spec, console = runs.get(connection, run_id), runs.spec(connection, run_id), output.console
    suite = suites.get(connection, run.suite_id)
    if run.status is Status.RUNNING and run.round is not None:
        progress = shards.progress(connection, run_id, run.round)
        console.print(f"Run {run_id} is in round {run.round}: {progress.finished:,} of {progress.planned:,} replays.")
    else:
        output.show(result_of(connection, run), in_depth=True)

    accepted = f", accepted from run {suite.plan.accepted_run}: {suite.plan.reason}" if suite.plan.accepted_run else ""
    judge = spec.judge
    facts = [
        ("suite", f"{suite.name}@{suite.version}{accepted}"),
        *(
            (_role(spec, n), f"{arm.label} (on {arm.provider}; {arm.fingerprint[:12]})")
            for n, arm in enumerate(spec.arms)
        ),
        (
            "judge",
            f"{judge.provider}:{judge.model}, rubric {judge.rubric.name}@{judge.rubric.version}" if judge else "off",
        ),
        ("policy", codec.encode_text(spec.policy.model_dump(exclude_defaults=True))),
        ("mode", f"{spec.mode}, early stop" if spec.early_stop else str(spec.mode)),
        ("seed", str(spec.seed)),
        ("commit", spec.commit or "unknown"),
    ]
    console.print("", table(("", ""), facts))


def show_case(connection: Connection, run_id: int, name: str) -> None:
    run, spec, console = runs.get(connection, run_id), runs.spec(connection, run_id), terminal()
    similar = [turn for turn in similar_turns.of_run(connection, run_id) if turn.name == name]
    if unpinned := load_similar(connection, suites.get(connection, run.suite_id), similar):
        [(position, case)], stratum = unpinned.items(), "similar traffic"
    else:
        [(position, _, stratum), *_] = select(suites.members(connection, run.suite_id), (), [name])
        [(_, case)] = suites.load_cases(connection, run.suite_id, [position])
    case = spec.as_replayed(case)
    reference = case.reference

    section = partial(print_section, console)

    console.print(one_line(f"{name}, in {stratum}", "bold"))
    section("Input", (line for message in case.request["messages"] for line in message_lines(message)))
    recorded = [
        line for step in reference.steps for each in (step.message, *step.results) for line in message_lines(each)
    ]
    if reference.accepted_tools is not None:
        recorded += ["accepted in place of those calls:", *call_lines(reference.accepted_tools)]
    if reference.answer is not None:
        recorded.append(f"answer: {reference.answer}")
    if not case.written:
        section("Reference", recorded)
    stored = replays.of_cases(connection, run_id, [position])
    for each in stored:
        section(f"Round {each.round}, {each.purpose}: {_role(spec, each.arm)}{_amounts(each)}", _replay(each))
    console.print(f"\n{counted(len(stored), 'replay')} in run {run_id}.")


def _role(spec: RunSpec, arm: int) -> str:
    if arm == BASELINE:
        return "baseline"
    return "candidate" if len(spec.candidates) == 1 else f"candidate {arm}"


def _amounts(replay: Replay) -> str:
    outcome = replay.outcome
    time = f", {outcome.latency_ms:,.0f} ms" if outcome.latency_ms else ""
    tokens = f", {outcome.input_tokens:,} tokens in and {outcome.output_tokens:,} out" if outcome.input_tokens else ""
    return time + tokens + (", rejoined" if outcome.rejoined else "")


def _replay(replay: Replay) -> Iterator[str]:
    outcome, evidence = replay.outcome, replay.evidence
    yield from call_lines(evidence.tools)
    against = "the baseline" if outcome.pair else "the recording"
    parts = {
        "answer": evidence.answer,
        "tools differ": evidence.difference,
        f"tools judged against {against}": _judged(evidence.tools_judgement),
        f"judged against {against}": _judged(evidence.judgement),
        "error": evidence.error,
        "stopped": outcome.stopped and "its last call has no recorded result; see --unrecorded",
        "not checked": outcome.unchecked or outcome.unjudged or outcome.unasserted,
    }
    yield from (f"{label}: {part}" for label, part in parts.items() if part)
    for each in evidence.assertions:
        yield f"held: {each.rule}" if each.found is None else f"FAILED: {each.rule}; found {each.found}"


def _judged(judgement: Judgement | None) -> str | None:
    if judgement is None:
        return None
    side = f" ({judgement.shown_as} is this one)" if judgement.shown_as else ""
    return f"{judgement.outcome}{side}: {judgement.reason}"

"""What `runs list` and `runs show` print."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import median_low

from rich.text import Text

from tracepin import codec
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.run import BASELINE, RunSpec, Status
from tracepin.services.selection import select
from tracepin.services.similar_traffic import load_similar
from tracepin.store import case_results, liveness, replays, reviews, runs, shards, similar_turns, suites
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin.verdict.evidence import badness, first_difference, is_against_baseline, partner
from tracepin_console.reports.clear_cases import what_differs
from tracepin_console.reports.output import Output
from tracepin_console.reports.run_rows import run_rows, show_how_to_resume
from tracepin_console.reports.terminal import STYLES
from tracepin_console.reports.text import call_lines, message_lines, one_line, print_section, table, terminal
from tracepin_scheduler.lifecycle import result_of

MAX_VARIANTS = 3


def show_runs(connection: Connection, suite_name: str | None, limit: int) -> None:
    rows: list[list[str | Text]] = []
    listed = list(run_rows(connection, runs.newest(connection, suite=suite_name, limit=limit)))
    for row in listed:
        result = Text(row.result + (f" ({', '.join(row.remarks)})" if row.remarks else ""), STYLES.get(row.result, ""))
        facts = f"{row.run.created_at:%Y-%m-%d %H:%M}", f"{row.suite.name}@{row.suite.version}", row.change
        rows.append([str(row.run.id), *facts, result, f"{row.calls:,}", (row.commit or "")[:8]])
    columns = ("run", "started (UTC)", "suite", "change", "result", "calls", "commit")
    terminal().print(table(columns, rows, numbers=("run", "calls")) if rows else "No runs yet.")
    show_how_to_resume(row.run.id for row in listed if row.run.status is Status.STOPPED)


def show_run(connection: Connection, run_id: int, output: Output) -> None:
    run = liveness.as_shown(connection, runs.get(connection, run_id))
    spec, console = runs.spec(connection, run_id), output.console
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


def show_case(connection: Connection, run_id: int, name: str, *, every: bool = False) -> None:
    """Print a case and its replays, with equal ones once. Unless `every` is set, an arm's rarer ones are left out."""
    run, spec, console = runs.get(connection, run_id), runs.spec(connection, run_id), terminal()
    if run.is_pruned and case_results.position_of(connection, run_id, codec.as_name(name)) is None:
        run.require_replays("see this case")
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
    by_arm = {arm: [each for each in stored if each.arm == arm] for arm in sorted({each.arm for each in stored})}
    worst = {arm: max(of_arm, key=_harm) for arm, of_arm in by_arm.items()}
    for arm in sorted(by_arm, key=lambda arm: (arm == BASELINE, _harm(worst[arm])), reverse=True):
        of_arm, role = by_arm[arm], _role(spec, arm)
        groups = _equal_replays(of_arm)
        shown = groups if every else groups[:MAX_VARIANTS]
        for group in shown:
            title = f"{role[0].upper()}{role[1:]}, {len(group):,} of {counted(len(of_arm), 'replay')}"
            section(title + _amounts(group), _lines(group, stored))
        if others := groups[len(shown) :]:
            more = f"{counted(sum(map(len, others)), 'more replay')} of the {role}"
            console.print(f"\n… and {more}, in {counted(len(others), 'other variant')}; --all shows them.")
        is_worse = arm != BASELINE and max(_harm(worst[arm])) > 0
        if is_worse and (difference := what_differs(spec, case, stored, worst[arm], "")):
            lines = (f"{label}: {text}" for label, text in difference.evidence().items())
            section(f"What differs in the worst replay of the {role}", lines)
        for review in reviews.of_case(connection, run_id, arm, position):
            title = f"Review of the {role} by {review.reviewer}: {review.decision}"
            section(title, review.note.splitlines() or ["It has no note."])
    console.print(f"\n{counted(len(stored), 'replay')} in run {run_id}.")


def _equal_replays(stored: list[Replay]) -> list[list[Replay]]:
    """Group the replays that did the same. The commonest come first, after the one that fared worst."""
    groups: dict[bytes, list[Replay]] = defaultdict(list)
    for each in stored:
        evidence = each.evidence
        produced = evidence.tools, evidence.interim_text, evidence.answer, evidence.error, each.outcome.unchecked
        groups[codec.encode(produced)].append(each)
    by_size = sorted(groups.values(), key=len, reverse=True)
    worst = max(by_size, key=lambda group: max(map(_harm, group)))
    return [worst, *(group for group in by_size if group is not worst)]


def _harm(replay: Replay) -> list[float]:
    return [badness(replay, metric) for metric in (Metric.MUST, Metric.ERRORS, Metric.TOOLS, Metric.ANSWER)]


def _role(spec: RunSpec, arm: int) -> str:
    if arm == BASELINE:
        return "baseline"
    return "candidate" if len(spec.candidates) == 1 else f"candidate {spec.arms[arm].label}"


def _amounts(group: list[Replay]) -> str:
    """Give the median time and tokens of some equal replays."""
    outcomes = [each.outcome for each in group]
    times = [each.latency_ms for each in outcomes if each.latency_ms]
    counts = [(each.input_tokens, each.output_tokens or 0) for each in outcomes if each.input_tokens]
    time = f", {median_low(times):,.0f} ms" if times else ""
    tokens = ", {:,} tokens in and {:,} out".format(*median_low(counts)) if counts else ""
    return time + tokens + (", rejoined" if outcomes[0].rejoined else "")


def _lines(group: list[Replay], stored: list[Replay]) -> Iterator[str]:
    """Give what some equal replays did, and then each ruling on it once, with how often it was made."""
    yield from call_lines(group[0].evidence.tools, group[0].evidence.interim_text)
    if group[0].evidence.answer:
        yield f"answer: {group[0].evidence.answer}"
    remarks = [remark for each in group for remark in _remarks(each, partner(stored, each))]
    counts, details = Counter(gist for gist, _ in remarks), dict(reversed(remarks))
    for gist, count in counts.items():
        yield gist + details[gist] + (f" ({count:,} of {len(group):,})" if count < len(group) else "")


def _remarks(replay: Replay, baseline: Replay | None) -> Iterator[tuple[str, str]]:
    """Give each remark on a replay as its gist, and the detail that may vary between equal replays."""
    outcome, evidence = replay.outcome, replay.evidence
    if difference := first_difference(replay):
        yield f"tools differ: {difference}", ""
    rulings = ("tools", "tools judged", evidence.tools_judgement), ("answer", "judged", evidence.judgement)
    for part, label, judgement in rulings:
        if judgement:
            against = "the baseline" if is_against_baseline(replay, baseline, part) else "the recording"
            side = f" ({judgement.shown_as} is this one)" if judgement.shown_as else ""
            yield f"{label} against {against}: {judgement.outcome}", f"{side}: {judgement.reason}"
    parts = {
        "error": evidence.error,
        "stopped": outcome.stopped and "its last call has no recorded result; see --unrecorded",
        "not checked": outcome.unchecked or outcome.unjudged or outcome.unasserted,
    }
    yield from ((f"{label}: {part}", "") for label, part in parts.items() if part)
    for each in evidence.assertions:
        yield (f"held: {each.rule}", "") if each.found is None else (f"FAILED: {each.rule}", f"; found {each.found}")

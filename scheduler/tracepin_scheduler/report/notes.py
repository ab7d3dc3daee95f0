"""A report's remarks: the doubts that keep a run from passing, and the notes on how its verdict was reached."""

from collections.abc import Iterator

from tracepin.model.arm import Change
from tracepin.model.metrics import Metric
from tracepin.model.run import BASELINE, Mode, Status
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin.verdict.coverage import Gap
from tracepin.verdict.musts import CONFIDENCE, rate_ruled_out
from tracepin.verdict.recorded_pairs import RecordedGate
from tracepin.verdict.results import Results
from tracepin_scheduler.judges import judge_notes
from tracepin_scheduler.lifecycle import raise_budget_command
from tracepin_scheduler.planning.holds import strata_meant
from tracepin_scheduler.report.drift_notes import drift_notes
from tracepin_scheduler.run_state import RunState

GUARD_NOTES = {
    "namespace": "The agent ran in a scratch copy, and Linux namespaces blocked every other connection and write.",
    "hooks": (
        "The agent ran in a scratch copy, and Python's audit hooks blocked other connections, writes and subprocesses. "
        "These hooks miss most of what native code does."
    ),
    "unknown": "The agent ran in a target of your own, which tracepin does not sandbox.",
}


def doubts(connection: Connection, run_state: RunState, arm: int, results: Results) -> list[str]:
    """Give the reasons why a candidate is inconclusive. A run that checked nothing, or too little, never passes."""
    found = list(_doubts(connection, run_state, arm, results))
    return found if found or results.verdict != "inconclusive" else [_undecided(results)]


def _undecided(results: Results) -> str:
    blocking = {name: signal for name, signal in results.signals.items() if signal.action == "block"}
    undecided = ", ".join(name for name, signal in blocking.items() if signal.verdict == "inconclusive")
    return f"a regression in {undecided} was neither shown nor ruled out; pin more cases"


def _doubts(connection: Connection, run_state: RunState, arm: int, results: Results) -> Iterator[str]:
    if run_state.run.status is Status.STOPPED:
        yield "the run stopped before it reached a verdict, so these results are partial"
        return
    if run_state.is_cut_short:
        yield f"the run reached its cap; continue it with `{raise_budget_command(connection, run_state.run)}`"
        return
    if not any(signal.action == "block" for signal in results.signals.values()):
        yield "no signal that can fail the run was checked; see `policy` in tracepin.yaml"
    if unasserted := sorted(run_state.tallies[arm].unasserted):
        command = run_state.show_command(unasserted[0])
        yield f"assertions could not be checked in {len(unasserted)} of the cases; `{command}` says why"
    if run_state.gates[arm].has_run_out and results.verdict == "inconclusive":
        remedy = "a larger --budget" if run_state.spec.spare_replays else "--strict"
        yield (
            "the candidate looked worse, but the run used up its replays before it could confirm that; "
            f"{remedy} allows more"
        )
    yield from (*results.unchecked_bounds, *run_state.spec.doubts)
    yield from run_state.tallies[arm].intents.doubts(run_state.spec.intents)
    if isinstance(gate := run_state.gates[arm], RecordedGate):
        yield from gate.doubts
    yield from _of_dropped_parameters(run_state, arm)
    alone = run_state.tallies[arm].unchecked - run_state.tallies[BASELINE].unchecked
    similar_alone = run_state.tallies[arm].similar_unchecked - run_state.tallies[BASELINE].similar_unchecked
    for kind, cases in (("cases", alone), ("similar traces", similar_alone)):
        if run_state.spec.mode is Mode.PAIRED and cases:
            yield f"{len(cases)} of the {kind} could be checked on the baseline and not on the candidate"
    for stratum in dict.fromkeys(gap.stratum for gap in results.gaps):
        gaps = [gap for gap in results.gaps if gap.stratum == stratum]
        widest, signals = max(gaps, key=lambda gap: len(gap.cases)), ", ".join(gap.signal for gap in gaps)
        command = run_state.show_command(widest.cases[0])
        yield f"{_share(run_state, widest)} could not be checked for {signals}; `{command}` says why"
    for gap in results.undecided_gaps:
        yield (
            f"in {_share(run_state, gap)}, the judge's ruling depended on the order of the two sides; use another judge"
        )


def _of_dropped_parameters(run_state: RunState, arm: int) -> Iterator[str]:
    """Doubt a run that could not send production's model what production sends it."""
    dropped = set(run_state.tallies[BASELINE].dropped_parameters)
    if run_state.spec.arms[arm].change.model is None:  # Then it runs production's model, perhaps with no baseline.
        dropped |= run_state.tallies[arm].dropped_parameters
    if names := sorted(dropped):
        nulls = ", ".join(f"{name}: null" for name in names)
        yield (
            f"production uses {', '.join(names)}, which the replays had to drop; if that is intended, "
            f"put `baseline: {{parameters: {{{nulls}}}}}` in tracepin.yaml"
        )


def _share(run_state: RunState, gap: Gap) -> str:
    return f"{len(gap.cases):,} of {gap.tried:,} cases in {run_state.case_index.stratum_names[gap.stratum]}"


def notes(connection: Connection, run_state: RunState, results: dict[int, Results]) -> Iterator[str]:
    spec = run_state.spec
    if spec.subset and not spec.is_gate:
        yield f"This run should not decide a merge, because it covered only {spec.subset.label}."
    yield from spec.notes
    if (plan := run_state.suite.plan).uncovered:
        unchecked_turns = f"{plan.uncovered:,} of the {counted(plan.traffic, 'turn')} of traffic"
        yield f"The suite has no cases for the strata that hold {unchecked_turns}; `tracepin suite show` names them."
    yield from (note for gate in run_state.gates.values() if isinstance(gate, RecordedGate) for note in gate.notes)
    if spec.mode is Mode.PAIRED and all(spec.arms[arm].change == Change() for arm in spec.candidates):
        yield (
            "No change was named, so the baseline was compared with itself: "
            "only a `must` assertion or a bound in the policy can fail."
        )
    for arm, result in results.items():
        whose = f"For {spec.arms[arm].label}: " if len(results) > 1 else ""
        yield from (
            whose + note for note in (*_of_similar_traffic(run_state, arm, result), *_of_repeats(run_state, arm))
        )
    yield from _of_agents(run_state)
    for arm, tally in sorted(run_state.tallies.items()):
        if adapted := [f"{what} ({count:,} of {tally.replays:,})" for what, count in tally.adaptations.most_common()]:
            yield f"Adapted for {spec.arms[arm].label}: {'; '.join(adapted)}."
    if run_state.compares_length:
        yield "The models count tokens differently, so `tokens` compares text length, at four characters per token."
    elif without_token_count := sum(tally.without_token_count for tally in run_state.tallies.values()):
        yield f"{counted(without_token_count, 'replay')} had no token count, so `tokens` compares their text length."
    for arm in spec.candidates:
        tally = run_state.tallies[arm]
        if unbound := len(tally.for_other_model):
            served = ", ".join(sorted(tally.served_models)) or spec.arms[arm].label
            yield f"In {unbound} of the cases, assertions meant for a model other than {served} were skipped."
    if spec.is_drift:
        yield from drift_notes(connection, run_state)
    elif spec.mode is Mode.NO_BASELINE and not run_state.suite.is_written:
        stored = (
            f"stored baseline replays ({run_state.cached_cases} cases)" if run_state.cached_cases else "the recording"
        )
        yield f"Compared with {stored} using fixed thresholds, so random variation can cause a false alarm."
        amounts = dict.fromkeys(metric.signal for metric in Metric if metric.is_amount)
        unrecorded = (signal for signal in amounts if all(signal not in result.signals for result in results.values()))
        if unchecked_signals := [signal for signal in unrecorded if spec.policy.action(signal) != "off"]:
            yield f"The recordings have no figures for {' or '.join(unchecked_signals)}, so that was not checked."
    recordings = spec.arms[BASELINE].recordings
    if spec.judge is None and not run_state.suite.is_written and (recordings is None or recordings.pair_by):
        yield (
            "The judge is off, so a tool call or an answer that differs counts as changed, and never as better or "
            "worse. Prose is checked only where the baseline repeats it word for word."
        )
    yield from judge_notes(connection, run_state)
    if any(gate.has_discarded_cache for gate in run_state.gates.values()):
        yield "The baseline behaves differently from earlier runs, so its cached replays were discarded."
    if unchecked := sorted(set().union(*(tally.unchecked for tally in run_state.tallies.values()))):
        command = run_state.show_command(unchecked[0])
        yield f"{len(unchecked)} of the cases could not be replayed or judged; `{command}` shows why for one."
    unknown = spec.policy.named_strata() - {stratum.name for stratum in run_state.suite.plan.strata}
    unknown |= {name for name in spec.policy.review.hold if not strata_meant(connection, run_state.suite, name)}
    if unknown:
        yield f"The policy names strata that this suite lacks: {', '.join(sorted(unknown))}."


def _of_agents(run_state: RunState) -> Iterator[str]:
    isolations = {each for tally in run_state.tallies.values() for each in tally.isolations}
    yield from (note for guard, note in GUARD_NOTES.items() if any(each.guard == guard for each in isolations))
    if allowed := sorted({name for each in isolations for name in each.allowed}):
        yield f"Replays were allowed to access these outside the sandbox: {', '.join(allowed)}."
    if isolations:
        yield "Tool calls were answered from the recording, so a change inside a tool or an MCP server was not tested."
    if live := run_state.spec.live_tools:
        yield f"These tools were allowed to run for real: {', '.join(live)}."
    if uncompared := sorted({path for tally in run_state.tallies.values() for path in tally.uncompared}):
        yield (
            "These values vary between baseline replays, so their varying parts were not compared: "
            f"{', '.join(uncompared)}."
        )


def _of_similar_traffic(run_state: RunState, arm: int, results: Results) -> Iterator[str]:
    similar = run_state.gates[arm].similar
    if not similar or results.regressions:
        return
    checked = run_state.tallies[arm].similar_checked & run_state.tallies[BASELINE].similar_checked
    compared = list(filter(None, map(checked.intersection, similar.values())))
    if compared:
        traces, cases = counted(sum(map(len, compared)), "unpinned trace"), counted(len(compared), "case")
        yield f"Also replayed {traces} similar to {cases} that broke or changed, and found no wider pattern."
    if unsettled := sum(effect != "fixed" for effect in results.effects.values()) - len(compared):
        if run_state.similar.is_barred:
            why = "a run with chosen cases or live tools does not replay similar traces"
        elif not any(similar.values()):
            why = "no similar unpinned traces are stored"
        else:
            why = "no similar traces were replayed"
        yield f"Of the cases that broke or changed, {unsettled} may be isolated or part of a pattern: {why}."


def _of_repeats(run_state: RunState, arm: int) -> Iterator[str]:
    musts = run_state.tallies[arm].musts
    kept = [musts.checked[case] for case in run_state.gates[arm].cases.repeated if case not in musts.broken]
    if replays := min(filter(None, kept), default=0):
        yield (
            f"{counted(len(kept), 'case')} passed every `must` in at least {counted(replays, 'replay')}. With "
            f"{CONFIDENCE:.0%} confidence, each such case fails in under {rate_ruled_out(replays):.0%} of its "
            "replays; policy.repeats sets the number of replays."
        )

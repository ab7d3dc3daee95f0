"""The reasons why a run that found no regression is inconclusive, and not a pass."""

from collections.abc import Iterator

from tracepin.model.run import BASELINE, Mode
from tracepin.store.database import Connection
from tracepin.verdict.coverage import Gap
from tracepin.verdict.results import Results
from tracepin_scheduler.lifecycle import raise_budget_command
from tracepin_scheduler.run_state import RunState


def doubts(connection: Connection, run_state: RunState, arm: int, results: Results, capped: bool) -> Iterator[str]:
    """Give the reasons why a candidate is inconclusive. A run that checked nothing, or too little, never passes."""
    if capped:
        yield f"the budget is spent; go on with `{raise_budget_command(connection, run_state.run)}`"
        return
    if not any(signal.action == "block" for signal in results.signals.values()):
        yield "no signal that can block was checked; see the policy"
    if unasserted := sorted(run_state.tallies[arm].unasserted):
        command = run_state.show_command(unasserted[0])
        yield f"assertions could not be checked in {len(unasserted)} of the cases; `{command}` says why"
    yield from (*results.unchecked_bounds, *run_state.spec.doubts)
    alone = run_state.tallies[arm].unchecked - run_state.tallies[BASELINE].unchecked
    similar_alone = run_state.tallies[arm].similar_unchecked - run_state.tallies[BASELINE].similar_unchecked
    for kind, cases in (("cases", alone), ("similar traces", similar_alone)):
        if run_state.spec.mode is Mode.PAIRED and cases:
            yield f"{len(cases)} of the {kind} could be checked on the baseline and not on the candidate"
    for stratum in dict.fromkeys(gap.stratum for gap in results.gaps):
        own = [gap for gap in results.gaps if gap.stratum == stratum]
        widest, signals = max(own, key=lambda gap: len(gap.cases)), ", ".join(gap.signal for gap in own)
        command = run_state.show_command(widest.cases[0])
        yield f"{_share(run_state, widest)} could not be checked for {signals}; `{command}` says why"
    for gap in results.undecided_gaps:
        yield f"in {_share(run_state, gap)}, the judge preferred whichever side came first or last; use another judge"


def _share(run_state: RunState, gap: Gap) -> str:
    return f"{len(gap.cases):,} of {gap.tried:,} cases in {run_state.case_index.stratum_names[gap.stratum]}"

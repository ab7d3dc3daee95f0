"""The notes of a drift check: what it was compared with, and what it stored."""

from collections.abc import Iterator

from tracepin.model.run import BASELINE
from tracepin.store import baselines
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin.verdict.drift import DriftGate
from tracepin_scheduler.run_state import RunState

CASES_READ = 200  # for the models that served the stored replays


def drift_notes(connection: Connection, run_state: RunState) -> Iterator[str]:
    gate, suite = run_state.gates[BASELINE + 1], run_state.suite
    assert isinstance(gate, DriftGate)
    stored, lacking = int(gate.has_stored.sum()), int((~gate.has_stored).sum())
    if stored:
        yield f"Compared with the stored replays of {counted(stored, 'case')}, which were not updated."
    if lacking:
        are_kept = gate.is_storing and not run_state.is_cut_short
        yield (
            f"No replays of {counted(lacking, 'case')} were stored for this baseline, judge and rules, so the "
            "recordings were used instead. That detects only large regressions, and none in assertions or tokens. "
            + ("Replays are now stored for later checks." if are_kept else "Nothing was stored.")
        )
    earlier = baselines.sample(connection, suite.id, run_state.spec.cache_key, CASES_READ)
    before = {outcome.served_model for outcome in earlier if outcome.served_model}
    if before and (new := run_state.tallies[BASELINE + 1].served_models - before):
        yield f"The provider now serves {', '.join(sorted(new))}, in place of {', '.join(sorted(before))}."
    if broke := gate.cases_that_broke_a_must:
        yield f"A `must` was broken in {counted(broke, 'case')}. That is drift only if it has become more common."
    if gate.harms:
        yield "To take today's behaviour as the reference, run `tracepin drift` on this suite with --reset."
    yield "Latency is not checked for drift, because timings from different days are not comparable."

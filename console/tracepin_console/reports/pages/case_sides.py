"""What a case's page shows of one pair of replays: its difference, and a column for each side."""

from dataclasses import dataclass, field, replace

from tracepin.checks.tool_diff import CallComparer
from tracepin.model.case import Case, Reference
from tracepin.model.chat import text_of
from tracepin.model.replay import Difference, Replay
from tracepin.model.run import BASELINE, Mode, RunSpec
from tracepin.verdict.evidence import first_difference, is_against_baseline
from tracepin.verdict.quotes import Quotes, call_comparer, has_recording, rival_of
from tracepin_console.reports.pages.call_rows import Slot, Turn, aligned


@dataclass
class Side:
    """One column: the recording, the baseline or the candidate."""

    title: str
    label: str | None
    replay: Replay | None = None
    recording: Reference | None = None  # In a comparison, each arm has one beside its replay.
    slots: list[Slot | None] = field(default_factory=list)
    other_answer: str | None = None  # against which its answer is marked

    @property
    def answer(self) -> str | None:
        if self.replay:
            return self.replay.evidence.answer
        return self.recording.answer if self.recording else None

    @property
    def no_answer(self) -> str:
        """The sentence that stands in place of an answer."""
        if self.replay is None:
            return (
                "The turn ends with a tool call, and has no answer."
                if self.recording
                else "This side was not replayed on this case in this run."
            )
        outcome = self.replay.outcome
        if outcome.unchecked:
            return "There is no replay, so nothing is known of its calls or its answer."
        if outcome.stopped:
            return "The replay was stopped, because its last tool call has no recorded result."
        return (
            "The replay ended with an error." if outcome.erred else "The turn ends with a tool call, and has no answer."
        )

    @property
    def difference(self) -> Difference | None:
        return first_difference(self.replay) if self.replay else None

    @property
    def has_marked_difference(self) -> bool:
        return any(slot and slot.is_first_difference for slot in self.slots)


def sides_of(spec: RunSpec, case: Case, baseline: Replay | None, candidate: Replay) -> list[Side]:
    """Make the columns, with their calls aligned. The candidate's is the last."""
    recordings = [turn.reference for turn in case.with_counterpart] if case.observed else []
    sides = []
    if has_recording(case):
        label = "accepted from an earlier run" if case.is_accepted else case.request.get("model")
        sides.append(Side("Recording", label, recording=case.reference))
    if len(recordings) == 2 or (spec.mode is Mode.PAIRED and not recordings):
        sides.append(Side("Baseline", spec.arms[BASELINE].label, baseline, recordings[0] if recordings else None))
    sides.append(Side("Candidate", spec.arms[candidate.arm].label, candidate, recordings[-1] if recordings else None))

    comparer = call_comparer(spec, case, candidate.arm)
    rows = aligned(case.reference.tool_sequence(), [_turn(spec, side, comparer) for side in sides])
    rival = rival_of(
        Quotes(
            expected=case.reference.answer if has_recording(case) else None,
            found=candidate.evidence.answer,
            on_baseline=baseline.evidence.answer if baseline else None,
            against_baseline=is_against_baseline(candidate, baseline, "answer"),
        )
    )
    for column, side in enumerate(sides):
        side.slots = [row[column] for row in rows]
        side.other_answer = rival if side.answer == candidate.evidence.answer else candidate.evidence.answer
    return sides


def _turn(spec: RunSpec, side: Side, comparer: CallComparer) -> Turn:
    if recording := side.recording:
        steps = recording.steps if recording.accepted_tools is None else []
        results = [text_of(result) for step in steps for result in step.results]
        return Turn(recording.tool_sequence(), comparer, side.difference, recording.interim_text, results)
    if side.replay is None:
        return Turn([], comparer, broke_off=True)
    outcome, evidence = side.replay.outcome, side.replay.evidence
    # Calls to an agent's live tools may have gone unseen, so the lack of one is not held against it.
    unseen = set(spec.live_tools) - {call.name for batch in evidence.tools for call in batch}
    rules = comparer.rules.model_copy(update={"ignore": (*comparer.rules.ignore, *unseen)})
    broke_off = bool(outcome.unchecked or outcome.erred or outcome.stopped)
    return Turn(evidence.tools, replace(comparer, rules=rules), side.difference, evidence.interim_text, (), broke_off)

"""Stores a reviewer's decision, and updates a verdict that was waiting for it."""

from collections.abc import Iterator
from datetime import UTC, datetime

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.calibration import LabelledPair
from tracepin.model.judge import Preference
from tracepin.model.replay import Replay
from tracepin.model.review import CaseResult, Decision, Review
from tracepin.model.run import BASELINE, Status
from tracepin.redaction.keys import without_keys
from tracepin.services import accept, holds
from tracepin.store import case_results, replays, reviews, runs, suites
from tracepin.store.database import SUITES_LOCK, Connection, lock

MAX_NAME_LENGTH, MAX_NOTE_LENGTH = 100, 5000
JUDGED_AS: dict[str, Preference] = {"better": "a_better", "worse": "b_better", "different": "different"}


def review(
    connection: Connection,
    run_id: int,
    result: CaseResult,
    shown: tuple[Replay | None, Replay],
    decision: Decision,
    reviewer: str,
    note: str,
    *,
    reviews_seen: int,
) -> None:
    """Store a decision on the baseline's and candidate's replays in `shown`. Accepting makes a new suite version.

    `reviews_seen` is how many reviews of the case the reviewer was shown. If it has more by now, the decision is
    refused. If this raises, the caller's transaction must be rolled back.
    """
    baseline, seen = shown
    reviewer, note = signature(reviewer, note)
    result = _locked(connection, run_id, result)
    earlier = reviews.of_case(connection, run_id, result.arm, result.position)
    since = [(each.decision, each.reviewer, each.note) for each in earlier[reviews_seen:]]
    if since == [(decision, reviewer, note)] and result.decision == decision:
        return  # The form was sent twice, as by a double click.
    if len(earlier) != reviews_seen:
        raise UsageError(
            "your decision was not saved, since this case was reviewed after you opened it; "
            "read that review, and decide again"
        )
    if result.decision == "accept":
        raise UsageError("your decision was not saved, since this change was already accepted; undo that first")
    if result.is_found_worse(earlier) and decision not in ("accept", result.objection) and not note:
        raise UsageError("a review found this case worse; say in the note why it is not")

    # "No worse" may mean "than the baseline", which says nothing of the recording if that is worse too.
    is_ambiguous = baseline is not None and (baseline.outcome.rank or 0) > 0 and not seen.outcome.pair
    label = None if is_ambiguous else _label(result, seen, decision)
    where = run_id, result.arm, result.position, seen.round, seen.slot
    reviews.add(connection, Review(*where, decision, label, reviewer, note, datetime.now(UTC)))
    case_results.decide(connection, run_id, result.arm, result.place, decision)
    if decision == "accept":
        _accept_case(connection, run_id, result, reviewer, note)
    else:
        holds.update_verdict(connection, run_id)


def _locked(connection: Connection, run_id: int, result: CaseResult) -> CaseResult:
    """Wait for other writers of the run, and read a case's result as they left it."""
    lock(connection, SUITES_LOCK)  # before the run's row, which is the order of an erasure
    run = runs.get(connection, run_id, locked=True)
    run.require_replays("review its cases")
    if run.status is not Status.FINISHED:
        raise UsageError(f"run {run_id} has not finished, so its cases may yet change; resume it first")
    if current := case_results.find(connection, run_id, result.arm, result.position):
        return current
    raise UsageError(f"this case was erased from run {run_id}, so it cannot be reviewed; run the suite again")


def _accept_case(connection: Connection, run_id: int, result: CaseResult, reviewer: str, note: str) -> None:
    reason(reviewer, note)  # the note itself stays with the review, and is erased with its case
    why = f"one case, in a review ({reviewer})"
    accepted = accept.accept(connection, run_id, why, cases=[result.name], arm=result.arm)
    if accepted.failed_musts:
        rule = min(accepted.failed_musts)
        raise UsageError(f"accepting cannot help, since this case breaks `{rule}`; change that rule first")
    if accepted.without_replay or accepted.not_replayed:
        raise UsageError("the candidate has no complete replay of this case to accept")


def signature(reviewer: str, note: str) -> tuple[str, str]:
    if not reviewer.strip():
        raise UsageError("a review needs the reviewer's name; enter yours")
    if len(reviewer) > MAX_NAME_LENGTH or len(note) > MAX_NOTE_LENGTH:
        raise UsageError(f"a name may have {MAX_NAME_LENGTH} characters and a note {MAX_NOTE_LENGTH:,}; shorten it")
    return codec.as_name(reviewer.strip()), "\n".join(map(codec.as_name, without_keys(note).strip().splitlines()))


def reason(reviewer: str, note: str) -> str:
    if not note:
        raise UsageError("accepting changes the suite; say in the note why the change is intended")
    return f"{note} ({reviewer})"


def _label(result: CaseResult, seen: Replay, decision: Decision) -> Preference | None:
    """Give a review's calibration label, or None unless the decision can concern only the judged answer."""
    judgement = seen.evidence.judgement
    if judgement is None or judgement.outcome == "undecided" or decision == "accept":
        return None
    ruling = JUDGED_AS.get(judgement.outcome, "equivalent")
    if result.is_worse:
        if judgement.rank <= 0 or "answer" not in result.signals.split():
            return None
        if decision == "overrule":
            return "equivalent"
        return ruling if result.signals == "answer" else None
    if judgement.rank > 0:
        return None  # the case passed although this answer was ruled worse, so agreeing could mean either
    if decision == "agree":
        return ruling
    return "b_better" if seen.outcome.differing_calls is None else None


def labelled_pairs(connection: Connection, suite: str | None) -> Iterator[LabelledPair]:
    for each in reviews.latest(connection, suite=suite):
        if each.label is None:
            continue
        run = runs.get(connection, each.run_id)
        [(_, case)] = suites.load_cases(connection, run.suite_id, [each.position])
        case = runs.spec(connection, run.id).as_replayed(case)
        stored = replays.of_cases(connection, run.id, [each.position])
        drawn = {replay.arm: replay for replay in stored if (replay.round, replay.slot) == (each.round, each.slot)}
        if seen := drawn.get(each.arm):
            # The judge had the baseline's answer for the other side, if the arms were compared directly.
            other = drawn[BASELINE].evidence.answer if seen.outcome.pair else None
            yield LabelledPair(case, seen.evidence.answer or "", other or case.reference.answer or "", each.label)

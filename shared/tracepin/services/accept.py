"""Takes an intended change as the new reference and baseline, in a new version of the suite."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from tracepin import codec
from tracepin.checks.behaviours import Behaviour, behaviours_of, without_ids
from tracepin.errors import UsageError
from tracepin.model.arm import Arm
from tracepin.model.case import Case
from tracepin.model.chat import Usage
from tracepin.model.replay import Outcome, Replay
from tracepin.model.run import RESUMABLE, Run, RunSpec, Status
from tracepin.model.suite import Suite
from tracepin.services import holds
from tracepin.services.adoptions import MAX_PROMPTS_KEPT, adoption, prompt_of
from tracepin.services.selection import select
from tracepin.store import case_results, replays, runs, suites
from tracepin.store.database import SUITES_LOCK, Connection, chunked, lock
from tracepin.store.suites import Member
from tracepin.verdict.intents import not_made
from tracepin.verdict.rows import ranks_and_changes

LOSSES_NAMED = 3


@dataclass
class Accepted:
    """What accepting does to a suite."""

    suite: Suite  # the new version, or until that is stored the latest
    arm: Arm
    names: set[str] = field(default_factory=set)  # of the cases
    found_worse: list[str] = field(default_factory=list)  # those of them that make the run a regression by review
    new_calls: int = 0  # the cases whose reference gets other tool calls
    new_answers: int = 0
    without_replay: list[str] = field(default_factory=list)  # these have the new baseline, and keep their old reference
    not_replayed: int = 0  # so do these, which were left out by a budget or could not be checked
    failed_musts: dict[str, list[str]] = field(default_factory=dict)  # the cases that break each rule
    before: Counter[Behaviour] = field(default_factory=Counter)  # how many cases exercise each tool and label
    after: Counter[Behaviour] = field(default_factory=Counter)

    @property
    def cases(self) -> int:
        return len(self.names)

    @property
    def moved(self) -> list[Behaviour]:
        """The tools and labels whose number of cases changes, with the largest losses first."""
        known = {*without_ids(self.before), *without_ids(self.after)}
        moved = (each for each in known if self.before[each] != self.after[each])
        return sorted(moved, key=lambda each: (self.after[each] / (self.before[each] or 0.5), str(each)))

    @property
    def lost(self) -> list[Behaviour]:
        """The tools and labels that lose more than half of their cases."""
        return [each for each in self.moved if 2 * self.after[each] < self.before[each]]


class AlreadyAccepted(UsageError):
    """Raised when the latest version of the suite has the whole change."""

    def __init__(self, latest: Suite) -> None:
        self.latest = latest
        super().__init__(f"{latest.name}@{latest.version} has this change already, so there is nothing to accept")


class CoverageLost(UsageError):
    """Raised when an acceptance would weaken the suite, and was not confirmed."""

    def __init__(self, accepted: Accepted) -> None:
        self.accepted, lost = accepted, accepted.lost
        named = [f"{each} from {accepted.before[each]} to {accepted.after[each]}" for each in lost[:LOSSES_NAMED]]
        more = f", and {len(lost) - LOSSES_NAMED} more" if lost[LOSSES_NAMED:] else ""
        self.cause = (
            "nothing was accepted, "
            f"since it would reduce the cases that exercise {codec.as_name(', '.join(named))}{more}, "
            "so the suite could miss a regression there"
        )
        super().__init__(f"{self.cause}; accept fewer cases, or confirm it with `tracepin accept --yes`")


def accept(
    connection: Connection,
    run_id: int,
    reason: str,
    *,
    strata: Collection[str] = (),
    cases: Collection[str] = (),
    arm: int,
    confirmed: bool = False,
    dry_run: bool = False,
) -> Accepted:
    """Store the suite's next version. If this raises, the caller's transaction must be rolled back."""
    if not (reason.strip() or dry_run):
        raise UsageError("--reason is empty; say why the change is intended")
    if not dry_run:
        lock(connection, SUITES_LOCK)
    run, spec = runs.get(connection, run_id, locked=not dry_run), runs.spec(connection, run_id)
    if run.status in RESUMABLE:
        remedy = "wait for it" if run.status is Status.RUNNING else f"finish it with `tracepin resume {run_id}`"
        raise UsageError(f"run {run_id} has not finished, so what its change does is not yet known; {remedy}")
    if run.verdict is None or arm not in spec.candidates:
        raise UsageError(f"run {run_id} has no verdict to accept; `tracepin runs list` shows those that have")
    if spec.arms[arm].recordings:
        raise UsageError(f"run {run_id} compared recordings, so it has no change to accept; pin the new ones")
    if spec.is_drift:
        raise UsageError(
            f"run {run_id} checked for drift; to take the model as it is now, use `tracepin drift --reset`"
        )
    run.require_replays("accept its change")
    report = runs.report(connection, run_id)
    if report and (change := not_made(report.candidates[arm - 1].intended_changes)):
        raise UsageError(
            f"run {run_id} did not make {change}, so accepting cannot help; "
            "fix the candidate, or stop expecting the change"
        )
    as_run = suites.get(connection, run.suite_id)
    if as_run.is_written:
        raise UsageError("written cases have no reference to replace; change their assertions, or the prompt")
    left_out = set(spec.left_out)
    eligible = [member for member in suites.members(connection, run.suite_id) if member.position not in left_out]
    # The cases that a budget chose stand for the suite. Accepting them alone would leave it with two baselines.
    includes = spec.includes()
    chosen = select((member for member in eligible if spec.is_gate or includes(member.position)), strata, cases)

    # On the latest version, so that several parts of one run can be accepted in turn.
    latest = suites.find(connection, as_run.plan.pinned or as_run.name)
    revision = _Revision(connection, run, spec, arm, latest, chosen)
    accepted = revision.accepted
    plan = replace(latest.plan, accepted_run=run_id, undone_run=None, file_digest=None, reason=reason)
    is_whole = spec.is_gate and not (strata or cases)
    whole_strata = set() if cases and not strata else _whole_strata(eligible, chosen)
    if (is_whole or whole_strata) and not spec.arms[arm].agent:
        carried = adoption(as_run, spec.arms[arm], () if is_whole else whole_strata, revision.prompts())
        plan.adoptions = [*plan.adoptions, carried]
    if dry_run:
        deque(revision.members(), maxlen=0)
    else:
        accepted.suite = suites.add(connection, latest.name, plan, revision.members())

    if not accepted.cases:
        raise UsageError(
            f"{latest.name} was pinned again, and now has none of these cases; run it again, and accept that"
        )
    if not revision.has_changed:
        raise AlreadyAccepted(latest)
    # A case that breaks a `must` goes on failing, so it stays in the review queue.
    settled = accepted.names.difference(*accepted.failed_musts.values())
    if report and (hold := report.candidates[arm - 1].hold):
        holds.check_acceptance(connection, run_id, arm, hold, settled)
        accepted.found_worse = [name for name in hold.worse if name in accepted.names]
    if accepted.lost and not (confirmed or dry_run):
        raise CoverageLost(accepted)
    if not dry_run:
        case_results.mark_accepted(connection, run_id, arm, settled)
        holds.update_verdict(connection, run_id)
    return accepted


def candidate_named(spec: RunSpec, name: str | None) -> int:
    """Find a candidate's arm number by its model or its label."""
    arms = {number: spec.arms[number] for number in spec.candidates}
    fitting = [
        number
        for number, arm in arms.items()
        if name in (None, arm.label, arm.change.model, f"{arm.change.provider}:{arm.change.model}")
    ]
    if len(fitting) != 1:
        names = ", ".join(arm.change.model or arm.label for arm in arms.values())
        raise UsageError(f"name the one candidate to accept with --model: {names}")
    return fitting[0]


def _whole_strata(eligible: list[Member], chosen: list[Member]) -> set[str]:
    return {member.stratum for member in chosen} - {member.stratum for member in set(eligible) - set(chosen)}


class _Revision:
    """Makes the cases of a suite's next version, and notes in `accepted` how they differ from the latest's."""

    def __init__(
        self, connection: Connection, run: Run, spec: RunSpec, arm: int, latest: Suite, chosen: list[Member]
    ) -> None:
        self._connection, self._run, self._spec, self._arm, self._latest = connection, run, spec, arm, latest
        self._chosen = {member.name: member.position for member in chosen}
        self.accepted = Accepted(latest, spec.arms[arm])
        self.has_changed = False

    def prompts(self) -> set[str]:
        """Give the fingerprints of the prompts and tools that the first of the chosen cases had."""
        positions = list(self._chosen.values())[:MAX_PROMPTS_KEPT]
        return {prompt_of(case) for _, case in suites.load_cases(self._connection, self._run.suite_id, positions)}

    def members(self) -> Iterator[tuple[str, Case]]:
        waiting = dict(self._chosen)
        for chunk in chunked(list(suites.members(self._connection, self._latest.id))):
            positions = {member.name: waiting.pop(member.name) for member in chunk if member.name in waiting}
            current = suites.load_cases(self._connection, self._latest.id, [member.position for member in chunk])
            as_run = suites.load_cases(self._connection, self._run.suite_id, positions.values())
            made = self._replays(positions)
            for member, (_, case) in zip(chunk, current, strict=True):
                position, replayed = next(as_run) if member.name in positions else (0, None)
                if replayed and self.accepted.arm.fits(replayed):
                    yield member.stratum, self._revised(case, replayed, made[position])
                else:
                    behaviours = behaviours_of(self._spec.as_replayed(case))
                    self.accepted.before.update(behaviours)
                    self.accepted.after.update(behaviours)
                    yield member.stratum, case
        for rest in chunked(waiting.items()):  # A case file's own cases are not in the suite, and may break rules too.
            self._replays(dict(rest))

    def _replays(self, positions: dict[str, int]) -> dict[int, list[Replay]]:
        """Load the candidate's checked replays by position, and note each `must` that they break."""
        made: dict[int, list[Replay]] = defaultdict(list)
        for replay in replays.of_cases(self._connection, self._run.id, list(positions.values())):
            if replay.arm == self._arm and replay.outcome.unchecked is None:
                made[replay.position].append(replay)
        for name, position in positions.items():
            for rule in sorted({rule for replay in made[position] for rule in replay.outcome.failed_must or ()}):
                self.accepted.failed_musts.setdefault(rule, []).append(name)
        return made

    def _revised(self, current: Case, as_run: Case, made: list[Replay]) -> Case:
        accepted = self.accepted
        usable = [replay for replay in made if _can_be_reference(replay.outcome)]
        case = _accepted(as_run, accepted.arm, usable)
        if current not in (as_run, case):
            raise UsageError(f"{case.name} has changed since run {self._run.id}; run the change again, and accept that")
        self.has_changed |= current != case

        old, new = self._spec.as_replayed(current), self._spec.as_replayed(case)
        accepted.names.add(case.name)
        accepted.without_replay += [case.name] if made and not usable else []
        accepted.not_replayed += not made
        accepted.new_calls += old.reference.tool_sequence() != new.reference.tool_sequence()
        accepted.new_answers += old.reference.answer != new.reference.answer
        accepted.before.update(behaviours_of(old))
        if not (made and all(replay.outcome.erred for replay in made)):  # A baseline that only fails exercises nothing.
            accepted.after.update(behaviours_of(new))
        return case


def _can_be_reference(outcome: Outcome) -> bool:
    follows_intents = all(ruling.follows for ruling in outcome.intents if ruling)
    return follows_intents and not (outcome.erred or outcome.failed_must)


def _accepted(case: Case, arm: Arm, usable: list[Replay]) -> Case:
    case = replace(case, is_accepted=True)
    if not arm.agent:  # an agent's baseline is whichever code a run names
        provider, request = arm.render(case)
        named = None if provider == arm.default_provider else provider
        case = replace(arm.render_handoffs(case), request=request, provider=named, supersedes=arm.production.identity)
    if not usable:
        return case
    typical, agent = _typical(usable), case.agent if arm.agent else None
    outcome = typical.outcome
    old = agent.reference if agent and agent.reference else case.reference
    reference = replace(
        old,
        answer=old.answer if old.answer is None or outcome.stopped else typical.evidence.answer,
        accepted_tools=old.accepted_tools if outcome.differing_calls is None else outcome.differing_calls,
        usage=Usage(outcome.input_tokens, outcome.output_tokens or 0) if outcome.input_tokens else None,
        latency_ms=outcome.latency_ms,
    )
    return replace(case, agent=replace(agent, reference=reference)) if agent else replace(case, reference=reference)


def _typical(usable: list[Replay]) -> Replay:
    """Choose a replay with the commonest tool calls, and then judgement, so that a rare slip is not accepted."""
    calls = [codec.encode(replay.outcome.differing_calls) for replay in usable]
    ranks = [ranks_and_changes(replay.outcome)["answer"][0] for replay in usable]

    def commonness(place: int) -> tuple[int, int]:
        return calls.count(calls[place]), 0 if ranks[place] is None else ranks.count(ranks[place])

    return usable[max(range(len(usable)), key=commonness)]

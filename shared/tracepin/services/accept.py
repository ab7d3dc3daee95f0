"""Takes an intended change as the new reference and baseline, in a new version of the suite."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case
from tracepin.model.chat import Usage
from tracepin.model.replay import Replay
from tracepin.model.run import Run, RunSpec
from tracepin.model.suite import Adoption, Suite
from tracepin.services.selection import select
from tracepin.store import replays, runs, suites
from tracepin.store.database import Connection, chunked
from tracepin.verdict.rows import ranks_and_changes


@dataclass
class Accepted:
    suite: Suite
    cases: int
    without_replay: int  # these have the new baseline, and keep their old reference


def accept(
    connection: Connection,
    run_id: int,
    reason: str,
    *,
    strata: Collection[str] = (),
    cases: Collection[str] = (),
    arm: int,
) -> Accepted:
    if not reason.strip():
        raise UsageError("--reason is empty; say why the change is intended")
    run, spec = runs.get(connection, run_id), runs.spec(connection, run_id)
    if run.verdict is None or arm not in spec.candidates:
        raise UsageError(f"run {run_id} has no verdict to accept; `tracepin runs list` shows those that have")
    includes = spec.includes()
    in_run = (member for member in suites.members(connection, run.suite_id) if includes(member.position))
    chosen = {member.name: member.position for member in select(in_run, strata, cases)}
    as_run = suites.get(connection, run.suite_id)
    if as_run.is_written:
        raise UsageError("written cases have no reference to replace; change their assertions, or the prompt")
    # On the latest version, so that several parts of one run can be accepted in turn.
    latest = suites.find(connection, as_run.plan.pinned or as_run.name)
    tally: Counter[str] = Counter()
    members = _members(connection, latest, run, spec.arms[arm], arm, chosen, tally)
    plan = replace(latest.plan, accepted_run=run_id, file_digest=None, reason=reason)
    if not (strata or cases or spec.subset or spec.arms[arm].agent):
        plan.adoptions = [*plan.adoptions, adoption(as_run, spec.arms[arm])]
    suite = suites.add(connection, latest.name, plan, members)
    if not tally:
        raise UsageError(f"{latest.name} was pinned anew, and has none of these cases; run it again, and accept that")
    if not tally["changed"]:
        raise UsageError(f"{latest.name}@{latest.version} has this change already, so there is nothing to accept")
    return Accepted(suite, tally["chosen"], tally["without_replay"])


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


def _members(
    connection: Connection, latest: Suite, run: Run, arm: Arm, number: int, chosen: dict[str, int], tally: Counter[str]
) -> Iterator[tuple[str, Case]]:
    for chunk in chunked(list(suites.members(connection, latest.id))):
        positions = [chosen[member.name] for member in chunk if member.name in chosen]
        as_run = dict(suites.load_cases(connection, run.suite_id, positions))
        usable: dict[int, list[Replay]] = defaultdict(list)
        for replay in replays.of_cases(connection, run.id, positions):
            if replay.arm == number and not replay.outcome.erred and replay.outcome.unchecked is None:
                usable[replay.position].append(replay)
        current = suites.load_cases(connection, latest.id, [member.position for member in chunk])
        for member, (_, case) in zip(chunk, current, strict=True):
            if (position := chosen.get(member.name)) is not None:
                before, case = case, _accepted(as_run[position], arm, usable[position])
                if before not in (as_run[position], case):
                    remedy = "run the change again, and accept that"
                    raise UsageError(f"{member.name} has changed since run {run.id}; {remedy}")
                tally.update(chosen=1, changed=int(before != case), without_replay=int(not usable[position]))
            yield member.stratum, case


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


def adoption(suite: Suite, arm: Arm) -> Adoption:
    """Record an arm's change for cases drawn later. `suite` is the version from before the change."""
    models = {}
    for recorded in suite.contents.models:
        provider, model = arm.target(recorded)
        is_moved = (provider, model) != (recorded.provider or arm.default_provider, recorded.model)
        if recorded.model and model and is_moved:
            models[recorded.model] = None if provider == arm.default_provider else provider, model
    change = replace(arm.change, provider=None, model=None)
    return Adoption(datetime.now(UTC), models, msgspec.to_builtins(change), arm.production.identity)


def adopted(case: Case, adoptions: list[Adoption]) -> Case:
    """Apply accepted changes to a case, keeping its reference. A newer recording keeps its own prompt and tools."""
    for each in adoptions:
        change = msgspec.convert(each.change, Change)
        provider, model = each.models.get(case.request.get("model", ""), (case.provider, None))
        is_older = case.recorded_at is not None and case.recorded_at < each.at
        if not is_older:  # a template says itself which prompts it replaces
            change = Change(template=change.template, parameters=change.parameters if model else {})
        if (request := replace(change, model=model).apply(case.request)) != case.request or provider != case.provider:
            request = {key: value for key, value in request.items() if value is not None}
            case = case.with_later_requests(replace(change, model=model).apply_after_handoff)
            case = replace(case, request=request, provider=provider, supersedes=each.supersedes)
    return case

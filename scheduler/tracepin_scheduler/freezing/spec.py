"""Turn a request and the config into the spec that a run keeps to, whatever changes later."""

import secrets
import shlex
from collections import defaultdict
from itertools import zip_longest
from typing import Any

import msgspec

from tracepin.arms import Arm
from tracepin.config import Config, Price
from tracepin.errors import UsageError
from tracepin.policy import Policy
from tracepin.prices import price_of
from tracepin.requests import CaseFileRequest, RunRequest
from tracepin.runs import BASELINE, Mode, RunSpec, Status, Subset
from tracepin.store import runs, suites
from tracepin.store.database import Connection
from tracepin.suites.cases import SMOKE_TAG
from tracepin.suites.selecting import select, tagged
from tracepin.suites.suite import Suite
from tracepin.suites.suite_files import FROM_FILE
from tracepin.templates import Template
from tracepin.traces.redaction import SECRET_VARIABLE
from tracepin.traces.redaction.installed import installed_redactor, installed_secret
from tracepin.traces.redaction.keys import with_stand_in_keys
from tracepin_scheduler.freezing.arming import make_arms
from tracepin_scheduler.freezing.assertions import gather
from tracepin_scheduler.freezing.sifting import sift
from tracepin_scheduler.judges import judge_for

SMOKE_CASES, MOST_LABELS = 5, 5


def freeze(
    connection: Connection, config: Config, request: RunRequest, *, store_baseline: bool = False
) -> tuple[Suite, RunSpec]:
    suite = suites.find(connection, request.suite)
    if not suite.size:
        raise UsageError(f"every case of {suite.name}@{suite.version} was erased; pin it again")
    mode = Mode.STORE_BASELINE if store_baseline else Mode.NO_BASELINE if request.no_baseline else Mode.PAIRED
    policy = config.policy.model_copy(
        update={"preset": request.preset or config.policy.preset, "strict": request.strict or config.policy.strict}
    )
    _check_holds(connection, policy, suite)
    # Only a model migration treats read-only tools apart.
    tool_rules = (
        config.tools if policy.preset == "model-migration" else config.tools.model_copy(update={"read_only": ()})
    )
    arms = make_arms(config, request, suite)[: 1 if store_baseline else None]
    _redact(connection, config, suite, arms)
    replayed = arms[1:] if mode is Mode.NO_BASELINE else arms
    targets = {target for arm in replayed for target in _targets(arm, suite)}
    assertions = gather(connection, config, suite, arms)
    judge = None
    if assertions.needs_judge or (policy.action("answer") != "off" and not suite.is_written):
        judge = judge_for(connection, config, suite, lambda: _default_judge(arms, suite))
    judge_is_default = bool(judge and config.judge and not config.judge.model)
    if store_baseline and judge_is_default:
        raise UsageError("the judge defaults to the model being retired; set judge.model to one that will remain")
    if judge:
        targets.add((judge.provider, judge.model))
    if assertions.embedder:
        targets.add(assertions.embedder)
    if request.early_stop and (suite.contents.asserted or suite.contents.written or assertions.shared):
        raise UsageError("--early-stop would leave the assertions of some cases unchecked; drop it")
    subset, has_agent = _subset(connection, suite, request), arms[BASELINE].agent is not None
    if request.live and not has_agent:
        raise UsageError("only an agent has real tools to run; drop --live, or give --agent")
    sifted = sift(connection, suite, arms, subset)
    prices = _prices(config, targets, required=bool(request.max_cost or config.budget.max_cost))
    for name, price in config.prices.items() if has_agent else ():  # an agent chooses its own models
        prices |= {
            key: price for key in (name, *(f"{provider}:{name}" for provider in config.providers)) if key not in prices
        }
    spec = RunSpec(
        mode=mode,
        arms=arms,
        judge=judge,
        judge_is_default=judge_is_default,
        policy=policy,
        tool_rules=tool_rules,
        prices=prices,
        seed=(seed := secrets.randbelow(2**31) if request.seed is None else request.seed),
        early_stop=request.early_stop,
        subset=subset,
        unrecorded=request.unrecorded or config.replay.unrecorded or ("stop" if has_agent else "rejoin"),
        live_tools=(*config.replay.live, *request.live) if has_agent else (),
        recorded_tools=suite.contents.tools,
        left_out=sifted.left_out,
        notes=[*sifted.notes, *assertions.notes, *(request.notes if isinstance(request, CaseFileRequest) else ())],
        doubts=sifted.doubts,
        commit=request.commit,
        command=_command(request, suite, seed),
        app_url=config.app_url,
        assertions=assertions.shared,
        embedder=assertions.embedder,
        functions=assertions.functions,
        asserted_tools=assertions.tools,
    )
    return suite, spec


def _check_holds(connection: Connection, policy: Policy, suite: Suite) -> None:
    """One policy serves every suite, but a name that none has would hold nothing."""
    if lacking := set(policy.review.hold) - {stratum.name for stratum in suite.plan.strata}:
        lacking -= {stratum.name for each in suites.latest(connection) for stratum in each.plan.strata}
    if lacking:
        raise UsageError(f"policy.review.hold names {min(lacking)!r}, which is no stratum of any suite; check its name")


def _command(request: RunRequest, suite: Suite, seed: int) -> str | None:
    if not request.typed:
        return None
    named = request.typed[0] if suite.name.endswith(FROM_FILE) else f"{suite.name}@{suite.version}"
    return shlex.join(["tracepin", "run", named, *request.typed[1:], "--seed", str(seed)])


def _redact(connection: Connection, config: Config, suite: Suite, arms: list[Arm]) -> None:
    """A new prompt must name the same stand-ins as the recordings do, or its answers would seem to differ."""
    changes = [change for change in (arms[BASELINE].production, *(arm.change for arm in arms)) if any(change.texts)]
    redactor = installed_redactor(config, connection) if changes and suite.contents.redacted_with else None
    for change in changes if redactor or suite.contents.written else ():
        if redactor is None:  # written cases are stored as they were written, but for keys
            texts = with_stand_in_keys(change.texts, list[Any], installed_secret(connection))
        else:
            texts = redactor.value(change.texts)
        if redactor and texts != change.texts and suite.contents.redacted_with != [redactor.secret_id]:
            raise UsageError(
                f"the new prompt or tools hold a value that is redacted, and {suite.name} was redacted with another "
                f"secret; set {SECRET_VARIABLE} to the recorder's, or to what `tracepin traces secret` prints there"
            )
        change.system_prompt, change.append_prompt, change.tools, template = texts
        change.template = template and msgspec.convert(template, Template)


def _targets(arm: Arm, suite: Suite) -> list[tuple[str, str]]:
    """The providers and models that an arm calls, the commonest first."""
    targets = []
    for recorded in suite.contents.models:
        provider, model = arm.target(recorded)
        if model is not None:
            targets.append((provider, model))
        elif not suite.contents.written:
            raise UsageError(f"{recorded.cases} cases have no recorded model; set --baseline-model or baseline.model")
        elif not arm.agent:
            raise UsageError(f"{recorded.cases} cases have no model; set `model` in their file, or give --model")
    return targets


def _default_judge(arms: list[Arm], suite: Suite) -> tuple[str, str]:
    """The baseline's model, or where written cases have none, the candidate's."""
    for arm in arms:
        for provider, model in map(arm.target, suite.contents.models):
            if model:
                return provider, model
    raise UsageError("these cases name no model, so there is none to judge with; set judge.model")


def _prices(config: Config, targets: set[tuple[str, str]], required: bool) -> dict[str, Price]:
    prices = {}
    for provider, model in sorted(targets):
        if price := price_of(config, provider, model):
            prices[f"{provider}:{model}"] = price
        elif required:
            raise UsageError(
                f"a cost cap needs the price of {model}, which is unknown; add it under prices, or cap calls"
            )
    return prices


def _subset(connection: Connection, suite: Suite, request: RunRequest) -> Subset | None:
    if not (request.smoke or request.failed or request.strata or request.cases or request.tags):
        return None
    members = list(suites.members(connection, suite.id))
    named = {"stratum": request.strata, "case": request.cases, "tag": request.tags}
    labels = [f"{kind} {name}" for kind, names in named.items() for name in names]
    labels[MOST_LABELS:] = [f"{len(labels) - MOST_LABELS} more"] if labels[MOST_LABELS:] else []
    members = select(members, request.strata, request.cases)
    if request.tags:
        members = tagged(members, suite, request.tags)
    if request.failed:
        run_id, failed = _failed_last_time(connection, suite)
        members = [member for member in members if member.name in failed]
        labels.append(f"what failed in run {run_id}")
        if not members:
            raise UsageError(f"none of these cases failed in run {run_id}; run the whole suite")
    if request.smoke and SMOKE_TAG in suite.contents.tags:
        members = tagged(members, suite, [SMOKE_TAG])
        labels.append("the smoke set")
    elif request.smoke:
        by_stratum = defaultdict(list)
        for member in members:
            by_stratum[member.stratum].append(member)
        members = [member for rank in zip_longest(*by_stratum.values()) for member in rank if member][:SMOKE_CASES]
        labels.append("a smoke test")
    return Subset(", ".join(labels), sorted(member.position for member in members))


def _failed_last_time(connection: Connection, suite: Suite) -> tuple[int, set[str]]:
    for run in runs.newest(connection, statuses=(Status.FINISHED, Status.CAPPED), suite=suite.name):
        if report := runs.report(connection, run.id):
            return run.id, {name for candidate in report.candidates for name in candidate.blamed_cases}
    raise UsageError(f"{suite.name} has no verdict yet, so nothing has failed; run it without --failed")

"""Turn a request and the config into the spec that a run keeps to, whatever changes later."""

import secrets
from collections import defaultdict
from itertools import zip_longest

import msgspec

from tracepin.arms import Arm
from tracepin.config import Config, Price
from tracepin.errors import UsageError
from tracepin.prices import price_of
from tracepin.requests import RunRequest
from tracepin.runs import BASELINE, Mode, RunSpec, Status, Subset
from tracepin.store import runs, suites
from tracepin.store.database import Connection
from tracepin.suites.selecting import select
from tracepin.suites.suite import Suite
from tracepin.templates import Template
from tracepin.traces.redaction import SECRET_VARIABLE
from tracepin.traces.redaction.installed import installed_redactor
from tracepin_scheduler.arming import make_arms
from tracepin_scheduler.judges import judge_for
from tracepin_scheduler.sifting import sift

SMOKE_CASES = 5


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
    # Only a model migration treats read-only tools apart.
    tool_rules = (
        config.tools if policy.preset == "model-migration" else config.tools.model_copy(update={"read_only": ()})
    )
    arms = make_arms(config, request, suite)[: 1 if store_baseline else None]
    _redact(connection, config, suite, arms)
    replayed = arms[1:] if mode is Mode.NO_BASELINE else arms
    targets = {target for arm in replayed for target in _targets(arm, suite)}
    judge = (
        judge_for(connection, config, suite, lambda: _targets(arms[BASELINE], suite)[0])
        if policy.action("answer") != "off"
        else None
    )
    judge_is_default = bool(judge and config.judge and not config.judge.model)
    if store_baseline and judge_is_default:
        raise UsageError("the judge defaults to the model being retired; set judge.model to one that will remain")
    if judge:
        targets.add((judge.provider, judge.model))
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
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        early_stop=request.early_stop,
        subset=subset,
        unrecorded=request.unrecorded or config.replay.unrecorded or ("stop" if has_agent else "rejoin"),
        live_tools=(*config.replay.live, *request.live) if has_agent else (),
        recorded_tools=suite.contents.tools,
        left_out=sifted.left_out,
        notes=sifted.notes,
        doubts=sifted.doubts,
        commit=request.commit,
    )
    return suite, spec


def _redact(connection: Connection, config: Config, suite: Suite, arms: list[Arm]) -> None:
    """A new prompt must name the same stand-ins as the recordings do, or its answers would seem to differ."""
    changes = [change for change in (arms[BASELINE].production, *(arm.change for arm in arms)) if any(change.texts)]
    if not (changes and suite.contents.redacted_with and (redactor := installed_redactor(config, connection))):
        return
    for change in changes:
        texts = redactor.value(change.texts)
        if texts != change.texts and suite.contents.redacted_with != [redactor.secret_id]:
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
        if model is None:
            raise UsageError(f"{recorded.cases} cases have no recorded model; set --baseline-model or baseline.model")
        targets.append((provider, model))
    return targets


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
    if not (request.smoke or request.failed or request.strata or request.cases):
        return None
    members = list(suites.members(connection, suite.id))
    labels = [
        f"{kind} {name}" for kind, names in (("stratum", request.strata), ("case", request.cases)) for name in names
    ]
    members = select(members, request.strata, request.cases)
    if request.failed:
        run_id, failed = _failed_last_time(connection, suite)
        members = [member for member in members if member.name in failed]
        labels.append(f"what failed in run {run_id}")
        if not members:
            raise UsageError(f"none of these cases failed in run {run_id}; run the whole suite")
    if request.smoke:
        by_stratum = defaultdict(list)
        for member in members:
            by_stratum[member.stratum].append(member)
        members = [member for rank in zip_longest(*by_stratum.values()) for member in rank if member][:SMOKE_CASES]
        labels.append("a smoke test")
    return Subset(", ".join(labels), sorted(member.position for member in members))


def _failed_last_time(connection: Connection, suite: Suite) -> tuple[int, set[str]]:
    for run in runs.newest(connection, statuses=(Status.FINISHED, Status.CAPPED), suite=suite.name):
        if report := runs.report(connection, run.id):
            return run.id, {name for candidate in report.candidates for name in candidate.failed_cases}
    raise UsageError(f"{suite.name} has no verdict yet, so nothing has failed; run it without --failed")

"""Turn a request and the config into the spec that a run keeps to, whatever changes later."""

import secrets
from collections import defaultdict
from itertools import zip_longest

from tracepin.arms import Arm, Change
from tracepin.checks.rubric import DEFAULT_RUBRIC, Judge
from tracepin.config import Config, Price, read_text
from tracepin.errors import UsageError
from tracepin.prices import price_of
from tracepin.requests import RunRequest
from tracepin.runs import BASELINE, Mode, RunSpec, Status, Subset
from tracepin.store import runs, suites
from tracepin.store.database import Connection
from tracepin.suites.selecting import select
from tracepin.suites.suite import Suite

SMOKE_CASES = 5


def freeze(
    connection: Connection, config: Config, request: RunRequest, *, store_baseline: bool = False
) -> tuple[Suite, RunSpec]:
    suite = suites.find(connection, request.suite)
    mode = Mode.STORE_BASELINE if store_baseline else Mode.NO_BASELINE if request.no_baseline else Mode.PAIRED
    policy = config.policy.model_copy(
        update={"preset": request.preset or config.policy.preset, "strict": request.strict or config.policy.strict}
    )
    # Only a model migration treats read-only tools apart.
    tool_rules = (
        config.tools if policy.preset == "model-migration" else config.tools.model_copy(update={"read_only": ()})
    )
    arms = _arms(config, request, suite)[: 1 if store_baseline else None]
    replayed = arms[1:] if mode is Mode.NO_BASELINE else arms
    targets = {target for arm in replayed for target in _targets(arm, suite)}
    judge = _judge(config, suite, arms) if policy.action("answer") != "off" else None
    judge_is_default = bool(judge and config.judge and not config.judge.model)
    if store_baseline and judge_is_default:
        raise UsageError("the judge defaults to the model being retired; set judge.model to one that will remain")
    if judge:
        targets.add((judge.provider, judge.model))
    spec = RunSpec(
        mode=mode,
        arms=arms,
        judge=judge,
        judge_is_default=judge_is_default,
        policy=policy,
        tool_rules=tool_rules,
        prices=_prices(config, targets, required=bool(request.max_cost or config.budget.max_cost)),
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        early_stop=request.early_stop,
        subset=_subset(connection, suite, request),
        commit=request.commit,
    )
    return suite, spec


def _arms(config: Config, request: RunRequest, suite: Suite) -> list[Arm]:
    configured = config.baseline
    production = Change(
        *_located(config, request.baseline_model or configured.model),
        system_prompt=read_text(configured.system_prompt) if configured.system_prompt else None,
        parameters=configured.parameters,
    )
    replaces_prompt = request.system_prompt is not None or production.system_prompt is not None
    # After a partial accept the prompts differ, but only by the change that is being tested.
    if replaces_prompt and suite.contents.system_prompts > 1 and suite.plan.accepted_run is None:
        raise UsageError(
            f"the cases of {suite.name} have different system prompts, and one file in their place would erase what "
            "each was filled in with; use --append-prompt, or pin traces that share one prompt"
        )
    recorded = " / ".join(each.model or "no model" for each in suite.contents.models[:3])
    baseline_label = Change(model=production.model or recorded, parameters=production.parameters).describe()
    arms = [Arm(baseline_label, config.default_provider, production, Change())]
    for model in dict.fromkeys(request.models) or [None]:
        change = Change(
            *_located(config, model), request.system_prompt, request.append_prompt, request.parameters, request.tools
        )
        arms.append(Arm(change.describe() or "no change", config.default_provider, production, change))
    return arms


def _located(config: Config, model: str | None) -> tuple[str | None, str | None]:
    return config.locate(model) if model else (None, None)


def _targets(arm: Arm, suite: Suite) -> list[tuple[str, str]]:
    """The providers and models that an arm calls, the commonest first."""
    targets = []
    for recorded in suite.contents.models:
        provider, model = arm.target(recorded.provider, recorded.model)
        if model is None:
            raise UsageError(
                f"{recorded.cases} cases of {suite.name} were recorded with no model; give --baseline-model"
            )
        targets.append((provider, model))
    return targets


def _judge(config: Config, suite: Suite, arms: list[Arm]) -> Judge | None:
    if config.judge is None:
        return None
    provider, model = config.locate(config.judge.model) if config.judge.model else _targets(arms[BASELINE], suite)[0]
    return Judge(provider, model, config.judge.parameters, DEFAULT_RUBRIC)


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

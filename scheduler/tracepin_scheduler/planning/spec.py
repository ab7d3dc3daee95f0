"""Turn a request and the config into the spec that a run keeps to, whatever changes later."""

import secrets
import shlex

from tracepin.config.prices import price_of
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change
from tracepin.model.judge import Judge
from tracepin.model.money import Price
from tracepin.model.policy import Policy, ReviewPolicy, SignalPolicy
from tracepin.model.run import BASELINE, Mode, RunRequest, RunSpec
from tracepin.model.suite import Suite
from tracepin.model.tool_rules import ToolRules
from tracepin.services.suite_files import FROM_FILE
from tracepin.store import suites
from tracepin.store.database import ERASURE_LOCK, Connection, lock
from tracepin_scheduler.judges import judge_for
from tracepin_scheduler.planning.arms import make_arms, redact_arms
from tracepin_scheduler.planning.assertions import RunAssertions, gather_assertions
from tracepin_scheduler.planning.budget import fit_to_budget
from tracepin_scheduler.planning.eligibility import check_eligibility
from tracepin_scheduler.planning.holds import check_holds
from tracepin_scheduler.planning.intents import intents_for
from tracepin_scheduler.planning.subsets import subset_for


def plan_run(
    connection: Connection,
    config: Config,
    request: RunRequest,
    from_case_file: Change | None = None,
    *,
    store_baseline: bool = False,
) -> tuple[Suite, RunSpec]:
    """Fix what a run will do. `from_case_file` is what a case file said at the baseline's ref."""
    lock(connection, ERASURE_LOCK, shared=True)  # An erasure must find the run, to cancel it.
    suite = suites.find(connection, request.suite)
    if not suite.size:
        raise UsageError(f"every case of {suite.name}@{suite.version} was erased; pin it again")
    if request.drift:
        request = request.model_copy(update={"no_baseline": True})
    mode = Mode.STORE_BASELINE if store_baseline else Mode.NO_BASELINE if request.no_baseline else Mode.PAIRED
    policy = _policy(config, request)
    check_holds(connection, policy, suite)

    arms = make_arms(config, request, suite, from_case_file or Change())[: 1 if store_baseline else None]
    redact_arms(connection, config, suite, arms)
    replayed = arms[1:] if mode is Mode.NO_BASELINE else arms
    models = {each for arm in replayed for each in _provider_models(arm, suite)}
    has_agent = arms[BASELINE].agent is not None

    assertions = gather_assertions(connection, config, suite, arms)
    intents = intents_for(connection, config, suite, request)
    judge = None
    has_tools = bool(suite.contents.tools or suite.contents.offered_tools)
    compares = policy.action("answer") != "off" or (policy.action("tools") != "off" and has_tools)
    if assertions.needs_judge or intents or (compares and not suite.is_written):
        judge = judge_for(connection, config, suite, lambda: _default_judge(arms, suite))
    judge_is_default = bool(judge and config.judge and not config.judge.model)
    if store_baseline and judge_is_default and not request.drift:
        raise UsageError("the judge defaults to the model being retired; set judge.model to one that will remain")
    if request.early_stop and (suite.contents.asserted or suite.contents.written or assertions.shared):
        raise UsageError("--early-stop would leave the assertions of some cases unchecked; drop it")

    subset = subset_for(connection, suite, request, arms)
    if request.live and not has_agent:
        raise UsageError("only an agent has real tools to run; drop --live, or give --agent")
    eligibility = check_eligibility(connection, suite, arms, subset)
    models |= _checking_models(judge, assertions)
    prices = _prices(config, models, required=bool(request.budget or request.max_cost or config.budget.max_cost))
    seed = secrets.randbelow(2**31) if request.seed is None else request.seed
    spec = RunSpec(
        mode=mode,
        arms=arms,
        judge=judge,
        judge_is_default=judge_is_default,
        policy=policy,
        tool_rules=_tool_rules(config, policy),
        prices=_with_configured(config, prices) if has_agent else prices,
        seed=seed,
        early_stop=request.early_stop,
        subset=subset,
        unrecorded=request.unrecorded or config.replay.unrecorded or ("stop" if has_agent else "rejoin"),
        live_tools=(*config.replay.live, *request.live) if has_agent else (),
        recorded_tools=suite.contents.tools,
        framework_tools=sorted(eligibility.framework_tools),
        left_out=eligibility.left_out,
        notes=[*eligibility.notes, *assertions.notes],
        doubts=eligibility.doubts,
        commit=request.commit,
        command=_command(request, suite, seed),
        app_url=config.app_url,
        assertions=assertions.shared,
        embedder=assertions.embedder,
        functions=assertions.functions,
        asserted_tools=assertions.tools,
        with_own_must=assertions.repeated,
        incidents=_incidents(connection, suite),
        intents=intents,
        is_drift=request.drift and not store_baseline,
    )
    return suite, fit_to_budget(connection, config, suite, spec, request.budget) if request.budget else spec


def _policy(config: Config, request: RunRequest) -> Policy:
    asked = {"preset": request.preset or config.policy.preset, "strict": request.strict or config.policy.strict}
    policy = config.policy.model_copy(update=asked)
    if not request.drift:
        return policy
    # Drift is a change from what was, so absolute bounds and reviews have no part in it.
    signals = policy.signals | {"latency": SignalPolicy(action="off")}
    return policy.model_copy(update={"signals": signals, "bounds": (), "review": ReviewPolicy(sample=0)})


def _tool_rules(config: Config, policy: Policy) -> ToolRules:
    """Give the rules for comparing tool calls. Under prompt-edit, an extra lookup counts like any difference."""
    return config.tools.model_copy(update={"read_only": ()}) if policy.preset == "prompt-edit" else config.tools


def _incidents(connection: Connection, suite: Suite) -> list[int]:
    kept = set(suite.plan.kept)
    return [member.position for member in suites.members(connection, suite.id) if member.name in kept] if kept else []


def _command(request: RunRequest, suite: Suite, seed: int) -> str | None:
    if not request.typed:
        return None
    named = request.typed[0] if suite.name.endswith(FROM_FILE) else f"{suite.name}@{suite.version}"
    return shlex.join(["tracepin", "drift" if request.drift else "run", named, *request.typed[1:], "--seed", str(seed)])


def _provider_models(arm: Arm, suite: Suite) -> list[tuple[str, str]]:
    """List the providers and models that an arm calls, the commonest first."""
    models = []
    for recorded in suite.contents.models:
        provider, model = arm.target(recorded)
        if model is not None:
            models.append((provider, model))
        elif not suite.contents.written:
            raise UsageError(f"{recorded.cases} cases have no recorded model; set --baseline-model or baseline.model")
        elif not arm.agent:
            raise UsageError(f"{recorded.cases} cases have no model; set `model` in their file, or give --model")
    return models


def _checking_models(judge: Judge | None, assertions: RunAssertions) -> set[tuple[str, str]]:
    models = {(judge.provider, judge.model)} if judge else set()
    if assertions.embedder:
        models.add(assertions.embedder)
    return models


def _default_judge(arms: list[Arm], suite: Suite) -> tuple[str, str]:
    """Give the baseline's provider and model, or the candidate's where written cases name none."""
    for arm in arms:
        for provider, model in map(arm.target, suite.contents.models):
            if model:
                return provider, model
    raise UsageError("these cases name no model, so there is none to judge with; set judge.model")


def _prices(config: Config, models: set[tuple[str, str]], required: bool) -> dict[str, Price]:
    found = {(provider, model): price_of(config, provider, model) for provider, model in sorted(models)}
    if required and (unknown := [model for (_, model), price in found.items() if price is None]):
        raise UsageError(f"a cost cap needs a price for {', '.join(unknown)}; add it under prices, or cap calls")
    return {f"{provider}:{model}": price for (provider, model), price in found.items() if price}


def _with_configured(config: Config, prices: dict[str, Price]) -> dict[str, Price]:
    """Add every price in the config, since an agent chooses its own models and may need any of them."""
    prices = dict(prices)
    for name, price in config.prices.items():
        for key in (name, *(f"{provider}:{name}" for provider in config.providers)):
            prices.setdefault(key, price)
    return prices

"""Plan a comparison: a run whose two arms are sets of recordings, so that only the judge is called."""

import math
from collections.abc import Sequence

from tracepin.config.configured_judge import configured_judge
from tracepin.config.prices import price_of
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change, Recordings
from tracepin.model.money import Budget
from tracepin.model.run import Mode, RunSpec
from tracepin.model.suite import Suite
from tracepin.services.recorded_sets import Member, RecordedSets
from tracepin.store.database import Connection
from tracepin_scheduler.planning.assertions import gather_assertions

RULINGS_A_PAIR = 4  # They are on the answers and on the calls, each in both orders.
CALLS_AN_ASSERTION = 4
MARGIN, MARGIN_CALLS = 1.25, 20  # for the probe and for retries
WITHOUT_PAIRS = (
    "With no pairs, no answer is judged: wrong answers show only in feedback, scores or JSON labels. `tools` compares "
    "failed calls and how often each tool is used. The old figures are weighted to the new set's mix of strata."
)


def plan_comparison(connection: Connection, config: Config, sets: RecordedSets) -> tuple[Suite, RunSpec, Budget]:
    """Store the sets as a suite, and give it with the run's spec and caps."""
    request, suite = sets.request, sets.store(connection)
    arms = [_arm(config, sets, request.old, sets.old), _arm(config, sets, request.new, sets.new)]
    # Nothing can be repeated, so one broken case may be the model's own randomness.
    policy = config.policy.model_copy(update={"preset": None})
    assertions = gather_assertions(connection, config, suite, arms)
    is_judged = request.pair_by and (policy.action("answer"), policy.action("tools")) != ("off", "off")
    needs_judge = is_judged or assertions.needs_judge
    judge = configured_judge(config, lambda: _default_judge(config, suite)) if needs_judge else None

    models = filter(None, ((judge.provider, judge.model) if judge else None, assertions.embedder))
    prices = {f"{provider}:{model}": price_of(config, provider, model) for provider, model in models}
    if (request.max_cost or config.budget.max_cost) and (unknown := [name for name in prices if not prices[name]]):
        raise UsageError(f"a cost cap needs a price for {', '.join(unknown)}; add it under prices, or cap calls")
    notes = [*sets.notes, *assertions.notes, *([] if request.pair_by else [WITHOUT_PAIRS])]
    if not (sets.axes or request.pair_by):
        notes.append(
            "No metadata key looks like a topic, so a different mix of requests can look like a regression; "
            "name a key with --by."
        )
    spec = RunSpec(
        mode=Mode.PAIRED,
        arms=arms,
        judge=judge,
        judge_is_default=bool(judge and config.judge and not config.judge.model),
        policy=policy,
        tool_rules=config.tools,
        prices={name: price for name, price in prices.items() if price},
        seed=0,
        notes=notes,
        doubts=sets.doubts,
        app_url=config.app_url,
        assertions=assertions.shared,
        embedder=assertions.embedder,
        functions=assertions.functions,
    )
    a_case = RULINGS_A_PAIR + CALLS_AN_ASSERTION * sum(len(scoped.assertions) for scoped in assertions.shared)
    max_calls = request.max_calls or config.budget.max_calls or math.ceil(MARGIN * a_case * suite.size) + MARGIN_CALLS
    return suite, spec, Budget(max_calls=max_calls, max_cost=request.max_cost)


def _arm(config: Config, sets: RecordedSets, value: str, members: Sequence[Member]) -> Arm:
    request, numbers = sets.request, dict[str | None, int]()
    conversations = [numbers.setdefault(member.case.trace_id, len(numbers)) for member in members]
    recordings = Recordings(request.key, value, request.pair_by, [] if request.pair_by else conversations)
    return Arm(value, config.default_provider, Change(), Change(recordings=recordings))


def _default_judge(config: Config, suite: Suite) -> tuple[str, str]:
    if model := next((each.model for each in suite.contents.models if each.model), None):
        return config.default_provider, model
    raise UsageError("these traces name no model, so there is none to judge with; set judge.model")

"""Carries an accepted change over to the cases that are drawn later."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case
from tracepin.model.chat import instructions_of
from tracepin.model.suite import Adoption, Suite

MAX_PROMPTS_KEPT = 50


def prompt_of(case: Case) -> str:
    """Give a fingerprint of a case's prompt and tools."""
    return codec.fingerprint([instructions_of(case.request["messages"]), case.request.get("tools")])


def adoption(suite: Suite, arm: Arm, strata: Collection[str], prompts: Collection[str]) -> Adoption:
    """Record an arm's change for cases drawn later. `suite` is the version from before the change."""
    models = {}
    for recorded in suite.contents.models:
        provider, model = arm.target(recorded)
        is_moved = (provider, model) != (recorded.provider or arm.default_provider, recorded.model)
        if recorded.model and model and is_moved:
            models[recorded.model] = None if provider == arm.default_provider else provider, model
    change = replace(arm.change, provider=None, model=None)
    scope = sorted(strata), sorted(prompts)
    return Adoption(datetime.now(UTC), models, msgspec.to_builtins(change), arm.production.identity, *scope)


def adopted(case: Case, stratum: str, adoptions: list[Adoption]) -> Case:
    """Apply accepted changes to a case, keeping its reference.

    A newer recording keeps its own prompt and tools, unless they are the very ones that the change replaced.
    """
    for each in adoptions:
        if each.strata and stratum not in each.strata:
            continue
        change = msgspec.convert(each.change, Change)
        provider, model = each.models.get(case.request.get("model", ""), (case.provider, None))
        is_older = case.recorded_at is not None and case.recorded_at < each.at
        if not (is_older or prompt_of(case) in each.prompts):  # a template says itself which prompts it replaces
            change = Change(template=change.template, parameters=change.parameters if model else {})
        change, variables = replace(change, model=model), case.template_variables
        if (request := change.apply(case.request, variables=variables)) != case.request or provider != case.provider:
            request = {key: value for key, value in request.items() if value is not None}
            case = case.with_later_requests(partial(change.apply_after_handoff, variables=variables))
            case = replace(case, request=request, provider=provider, supersedes=each.supersedes)
    return case

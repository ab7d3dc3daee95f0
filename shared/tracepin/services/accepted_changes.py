"""Applies a change that was accepted for a whole suite to the cases that are drawn into it later."""

from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case
from tracepin.model.suite import Adoption, Suite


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
            case = replace(case, request=request, provider=provider, supersedes=each.supersedes)
    return case

"""Pick out the metadata of a span that is worth stratifying and filtering by."""

import re
from typing import Any

from tracepin.traces.spans.span import Span, as_list, as_object, as_text, first, parsed, under

NAMED = {
    "session_id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id", "session_id", "thread_id"),
    "user_id": ("user.id", "enduser.id", "langfuse.user.id", "user_id"),
    "release": ("langfuse.release", "service.version"),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
    "prompt_version": ("langfuse.observation.prompt.version", "llm.prompt_template.version"),
    "service": ("service.name",),
}
HOLDERS = (
    "langfuse.observation.metadata",
    "langfuse.trace.metadata",
    "langsmith.metadata",
    "traceloop.association.properties",
    "ai.telemetry.metadata",
    "metadata",
)
MACHINERY = re.compile(
    r"(?:ls|lc|langgraph|langsmith|checkpoint)_|mlflow\.|(?:attributes|resourceAttributes|scope|tools|tags"
    r"|finish_reason|usage_metadata|thread_id)$",
    re.IGNORECASE,
)
# Whatever else a root span carries is the application's own.
CONVENTIONS = re.compile(
    r"(?:gen_ai|llm|ai|openinference|input|output|tool|tag|agent|graph|session|user|enduser|metadata|embedding"
    r"|retrieval|langfuse|langsmith|traceloop|mlflow|logfire|pydantic_ai|gcp|openai|anthropic|operation|resource"
    r"|https?|url|net|network|server|client|user_agent|db|rpc|messaging|code|thread|otel|span|error|exception"
    r"|internal|asgi|next|peer|sampler)(?:\.|$)|(?:final_result|system_prompt|model_name|events)$"
)
MAX_VALUE_LENGTH = 200


def metadata_of(span: Span, is_call: bool) -> dict[str, Any]:
    attributes, own = span.attributes, {}
    if not span.parent_id and not span.export:
        own = {key: value for key, value in attributes.items() if _is_label(value) and not CONVENTIONS.match(key)}
    for holder in HOLDERS:
        own |= as_object(attributes.get(holder))
        own |= {key: parsed(value) for key, value in under(attributes, f"{holder}.").items()}
    # The resource is the same for every span of a process, so it is no reason to keep one.
    known = (span.resource if is_call else {}) | own | {key: value for key, value in attributes.items() if value}
    tags = as_list(first(attributes, "tag.tags", "langfuse.trace.tags"))
    found = {key: value for key, value in own.items() if not MACHINERY.match(key)}
    found |= {name: as_text(first(known, *keys)) for name, keys in NAMED.items()}
    found["tags"] = [tag for tag in map(as_text, tags) if not tag.startswith(("seq:step:", "graph:step:"))]
    if found["service"].startswith("unknown_service"):
        del found["service"]
    return {key: value for key, value in found.items() if value not in (None, "", [], {})}


def _is_label(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= MAX_VALUE_LENGTH)

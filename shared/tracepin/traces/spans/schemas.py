"""Read the schema that a call's output had to follow, which producers keep apart from its other parameters."""

import re
from typing import Any

from tracepin.model.chat import text_of
from tracepin.traces.spans.span import Attributes, Span, as_object, as_text, first, parsed
from tracepin.traces.spans.span_record import SpanRecord

SCHEMA_KEYS = ("gen_ai.request.structured_output_schema", "ai.schema")
SCHEMA_NAME = re.compile(r"(output|response)[._]?(json_?)?(schema|format|model)$", re.IGNORECASE)
MAX_DEPTH = 3  # an attribute, the request in it, and that request's config


def schema_format(schema: Any) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def output_settings(attributes: Attributes) -> dict[str, Any]:
    """Give the `response_format` for a span's schema, which may be bare or in its API's wrapper, if it has one."""
    if attributes.get("ai.settings.output") == "no-schema":
        return {"response_format": {"type": "json_object"}}
    match as_object(first(attributes, *SCHEMA_KEYS)):
        case {"type": "json_object"} | {"json_schema": dict()} as whole:
            return {"response_format": whole}
        case {"schema": dict(schema)} | schema if schema and schema != {"type": "text"}:
            return {"response_format": schema_format(schema)}
    return {}


def lacks_schema(span: Span, record: SpanRecord) -> bool:
    """Say whether a call answered in JSON to a schema that its request does not have."""
    if "response_format" in record.settings or not text_of(record.response or {}).lstrip().startswith(("{", "[")):
        return False
    is_vercel_object = "Object.do" in as_text(span.attributes.get("ai.operationId"))
    return is_vercel_object or _names_schema(span.attributes, MAX_DEPTH)


def _names_schema(fields: dict[str, Any], depth: int) -> bool:
    for key, value in fields.items():
        if SCHEMA_NAME.search(key) and ("properties" in as_text(value) or as_text(value).startswith("<class ")):
            return True
        if depth > 1 and isinstance(inner := parsed(value), dict) and _names_schema(inner, depth - 1):
            return True
    return False

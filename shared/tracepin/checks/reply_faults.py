"""Finds the faults in a model's reply that need no judge."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tracepin import codec
from tracepin.checks.answers import answer_schema
from tracepin.checks.assertions.json_text import json_fault, schema_fault
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import REFUSAL, Reply, Request, declined_as, text_of
from tracepin.traces.traits import refuses


def finish_fault(reply: Reply, case: Case) -> str | None:
    """Say why a reply ended badly. What the recording did too is no fault."""
    reference = case.reference
    if reply.error:
        return reply.error
    if reply.finish_reason == "length":
        return None if reference.cut_off else "the answer was cut off at the token limit"
    declined = declined_as(reply.message, reply.finish_reason)
    if declined is None:
        is_empty = not reply.message.get("tool_calls") and not text_of(reply.message).strip()
        return "the reply is empty" if is_empty and (reference.answer or "").strip() else None
    if declined == reference.declined:
        return None
    if declined != REFUSAL:
        return f"the reply ended with the finish reason {declined}"
    is_filtered = not declined_as(reply.message, None)
    # Not every log marks a refusal as one. A written case's assertions say whether it should refuse.
    is_as_recorded = reference.answer == ("" if is_filtered else text_of(reply.message))
    if is_as_recorded or refuses({"content": reference.answer}) or (case.written and not is_filtered):
        return None
    return "a content filter stopped the reply" if is_filtered else "the model refused to answer"


def format_fault(answer: str, request: Request, case: Case) -> str | None:
    """Say how an answer breaks the response format that was asked for, unless the recorded answer broke its own."""
    fault = _schema_misfit(answer, answer_schema(request))
    recorded = None if case.written else case.reference.answer
    if fault is None or (recorded is not None and _schema_misfit(recorded, answer_schema(case.request))):
        return None
    return f"the answer breaks its response format: {fault}"


def argument_fault(calls: ToolSequence, schemas: Mapping[str, Any]) -> str | None:
    """Say which call breaks its tool's schema, and how."""
    for call in (call for batch in calls for call in batch):
        if fault := _schema_misfit(codec.encode_text(call.arguments), schemas.get(call.name)):
            return f"the arguments of {call.name} break its schema: {fault}"
    return None


def _schema_misfit(text: str, schema: Any) -> str | None:
    if schema is None:
        return None
    from referencing.exceptions import Unresolvable  # It is slow to import, and most runs never get here.

    try:
        return json_fault(text, schema if schema and _is_valid(codec.encode(schema)) else None)
    except (Unresolvable, RecursionError):  # A reference leads nowhere, or in a circle.
        return json_fault(text, None)


@lru_cache(maxsize=1024)
def _is_valid(schema: bytes) -> bool:
    """Say whether a schema is valid. Some providers take ones that no validator does, as with `"type": "OBJECT"`."""
    return schema_fault(codec.decode(schema)) is None

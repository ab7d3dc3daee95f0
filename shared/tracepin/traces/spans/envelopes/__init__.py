"""The containers that spans come in, recognised by content. None of them knows what the attributes mean."""

from collections.abc import Iterator
from typing import Any

from tracepin.traces.spans.envelopes import jaeger, langfuse, langsmith, mlflow, otlp
from tracepin.traces.spans.span import Span


def spans_in(record: Any) -> Iterator[Span] | None:
    """Give the spans in a record, or None if the record is in no known envelope."""
    if not isinstance(record, dict) or "messages" in record or "calls" in record:
        return None
    envelope = next((each for each in (otlp, jaeger, mlflow, langfuse, langsmith) if each.recognises(record)), None)
    return envelope.read(record) if envelope else None

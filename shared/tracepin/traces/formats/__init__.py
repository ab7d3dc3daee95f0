"""One reader a format, recognised by content."""

from typing import Any

from tracepin.traces.formats import conversation, exported
from tracepin.traces.schema import Trace
from tracepin.wire.chat import ShapeError


def read_trace(record: Any) -> Trace:
    """Raises ValueError, saying what is wrong with the record."""
    if not isinstance(record, dict):
        raise ShapeError("the record is not a JSON object")
    if "calls" in record:
        return exported.read(record)
    if "messages" in record:
        return conversation.read(record)
    raise ShapeError('the record has no "messages"')

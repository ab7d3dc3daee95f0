"""The readers of log formats, one for each. A record's format is recognised by its content."""

from typing import Any

from tracepin.model.chat import ShapeError
from tracepin.model.trace import Trace
from tracepin.traces.formats import conversation, exported, plain, request_log


def read_trace(record: Any) -> Trace:
    """Read a record of any known format as a trace, or raise a ValueError that says what is wrong with it."""
    if not isinstance(record, dict):
        raise ShapeError("the record is not a JSON object")
    if "calls" in record:
        return exported.read(record)
    if plain.is_recording(record):
        return plain.read(record)
    if request_log.is_exchange(record):
        return request_log.read(record)
    record = conversation.from_fine_tuning(record)
    if "messages" in record:
        return conversation.read(record)
    raise ShapeError('the record has no "messages" or "request"')

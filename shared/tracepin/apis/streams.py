"""Server-sent events, in which every API streams its responses."""

import re
from typing import Any

from tracepin import codec
from tracepin.model.chat import ShapeError

Event = dict[str, Any]

DATA_LINE = re.compile(r"^data: ?(\{[^\n]*)", re.MULTILINE)


class StreamCutShort(ShapeError):
    def __init__(self) -> None:
        super().__init__("the stream ends before the response does")


def is_event_text(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("data:", "event:", ":")) and "data:" in value


def events_of(stream: str | list[Any]) -> list[Event]:
    """Read server-sent events from their text, or from a list of their payloads."""
    events: list[Event] = []
    for piece in [stream] if isinstance(stream, str) else stream:
        if not isinstance(piece, str):
            events.append(piece)
            continue
        try:
            events += map(codec.decode, [piece] if piece.startswith("{") else DATA_LINE.findall(piece))
        except ValueError:
            raise StreamCutShort from None
    return events

"""A span as every envelope gives it, and the small readers that its loosely typed values need."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from tracepin import codec
from tracepin.model.chat import read_number
from tracepin.times import in_utc

Attributes = dict[str, Any]

# A record with one of these is a log of another format, even if it names the span that it belongs to.
LOG_KEYS = ("request", "request_body", "requestBody", "conversations", "completion", "preferred_output")
LATEST_NS = 2**63
BASE64_ID = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII)
HEX_ID = re.compile(r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})")


class Event(NamedTuple):
    name: str
    attributes: Attributes


@dataclass
class Span:
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    error: str | None = None
    resource: Attributes = field(default_factory=dict)
    scope: str = ""  # the instrumentation library
    dropped_attributes: bool = False
    dropped_events: bool = False
    export: str | None = None  # the tool whose own format it came in
    form: Literal["span", "log", "patch"] = "span"  # the last two add to the span that they name


def parsed(value: Any) -> Any:
    """Parse a value if it is JSON text. Some producers send every value so, strings included, and others do not."""
    return codec.unwrapped(value, or_string=True)


def as_object(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in map(parsed, as_list(value)) if isinstance(each, dict)]


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else codec.encode_text(value)


def first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


def under(attributes: Attributes, prefix: str) -> Attributes:
    return {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}


def indexed(attributes: Attributes, prefix: str) -> dict[int, Attributes]:
    """Group the attributes named `PREFIX.N.rest` by N, in ascending order."""
    found: dict[int, Attributes] = {}
    for key, value in under(attributes, f"{prefix}.").items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            found.setdefault(int(number), {})[rest] = value
    return dict(sorted(found.items()))


def read_id(value: Any) -> str:
    """Read an id as hex. OTLP JSON has hex ids, but Tempo, MLflow and stock protobuf printers have base64."""
    text = as_text(value)
    if BASE64_ID.fullmatch(text):
        text = base64.urlsafe_b64decode(text).hex()
    if not (digits := HEX_ID.fullmatch(text)):
        return text
    return digits[1].lower() if digits[1].strip("0") else ""


def read_time_ns(value: Any, unit_ns: int = 1) -> int:
    """Read a count of units since 1970, or an ISO 8601 time, as nanoseconds. Give 0 if it is neither."""
    number = read_number(value)
    if number is None and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(value)
            number, unit_ns = round(in_utc(time).timestamp() * 1e6), 1000
    return int(number * unit_ns) if number and 0 < number * unit_ns < LATEST_NS else 0

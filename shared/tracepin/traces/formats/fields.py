"""The fields that logs of every shape put beside their messages."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from tracepin import codec
from tracepin.codec import unwrapped
from tracepin.model.chat import ShapeError, read_number
from tracepin.times import in_utc

TIME_KEYS = ("timestamp", "created_at", "created", "started_at", "start_time", "time", "@timestamp")
LATEST_EPOCH_S = 1e11  # a larger number counts milliseconds


def digest_id(value: Any) -> str:
    return codec.fingerprint(value)[:16]


def id_of(record: dict[str, Any]) -> str:
    return digest_id(record) if record.get("id") in (None, "") else str(record["id"])


def start_of(record: dict[str, Any]) -> tuple[str | None, datetime | None]:
    """Give the key that holds a record's time, and that time. A time that cannot be read stays in the metadata."""
    for key in TIME_KEYS:
        with suppress(ValueError, OverflowError, OSError):
            value = record.get(key)
            number = read_number(value) if value else None
            if number and number > 1e8:  # a smaller one is a duration or a date without its dashes
                return key, datetime.fromtimestamp(number / 1000 if number > LATEST_EPOCH_S else number, UTC)
            if isinstance(value, str):
                return key, in_utc(datetime.fromisoformat(value))
    return None, None


def metadata_of(record: dict[str, Any], *, read: Collection[str | None]) -> dict[str, Any]:
    """Give the record's unread keys and its `metadata` as one mapping. Where they clash, `metadata` wins."""
    metadata = unwrapped(record.get("metadata")) or {}
    if not isinstance(metadata, dict):
        raise ShapeError("metadata must be an object")
    return {key: value for key, value in record.items() if key not in read and key != "metadata"} | metadata


def latency_of(value: Any) -> float | None:
    number = None if value is None else read_number(value)
    return float(number) if number and number > 0 else None


def first_of(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)

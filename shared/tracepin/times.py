"""Times, which tracepin always keeps in UTC."""

from datetime import UTC, datetime


def in_utc(time: datetime) -> datetime:
    """Convert a time to UTC. One with no zone, as SQLite and many logs give it, is taken to be in UTC already."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

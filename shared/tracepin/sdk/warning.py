"""The recorder's only way to complain, since it may not raise into the app."""

import logging
import time

QUIET_S = 60

_log = logging.getLogger("tracepin")
_quiet_until: dict[str, float] = {}


def warn(what: str, why: object) -> None:
    """Once a minute for each `what`, so that an outage does not flood the app's log."""
    now = time.monotonic()
    if now >= _quiet_until.get(what, now):
        _quiet_until[what] = now + QUIET_S
        _log.warning("tracepin: %s: %s", what, why)

"""Log the recorder's problems as warnings, since it must never raise into the app."""

import logging
import time

QUIET_S = 60

_log = logging.getLogger("tracepin")
_quiet_until: dict[str, float] = {}


def warn(what: str, why: object) -> None:
    """Log a warning, at most once a minute for each `what`, so that an outage does not flood the app's log."""
    now = time.monotonic()
    if now >= _quiet_until.get(what, now):
        _quiet_until[what] = now + QUIET_S
        _log.warning("tracepin: %s: %s", what, why)

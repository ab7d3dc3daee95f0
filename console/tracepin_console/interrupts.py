"""Ctrl-C, and its equals."""

import signal


def stop_gently_on_signals() -> None:
    """A cancelled CI job gets SIGTERM, and a shell starts a background job with SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)

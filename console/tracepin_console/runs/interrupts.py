"""Ctrl-C, and its equals."""

import signal


def stop_gently_on_signals() -> None:
    """A cancelled CI job gets SIGTERM, and a shell starts a background job with SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # a closed terminal, unless nohup says to go on
        signal.signal(signal.SIGHUP, signal.default_int_handler)

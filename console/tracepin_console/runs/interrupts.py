"""Treat the signals that end a process like Ctrl-C."""

import signal


def stop_gently_on_signals() -> None:
    """Make SIGTERM, as from a cancelled CI job, and SIGINT, which a background job starts ignoring, act as Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # a closed terminal, unless nohup says to go on
        signal.signal(signal.SIGHUP, signal.default_int_handler)

"""Records LangGraph's threads as they were before a turn, and gives a replay those in place of the app's own."""

from importlib import import_module

from tracepin.sdk import stubs


def install() -> None:
    import_module(".replay" if stubs.is_replay() else ".recording", __name__).install()

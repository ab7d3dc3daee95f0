"""A regression gate for LLM apps and agents.

Its names load on first use, so that importing any other part costs nothing for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracepin.model.answer import Answer
    from tracepin.sdk import agent, feedback, flush, record, score, session, tool

__all__ = ["Answer", "agent", "feedback", "flush", "record", "score", "session", "tool"]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tracepin' has no attribute {name!r}")
        return getattr(import_module("tracepin.model.answer" if name == "Answer" else "tracepin.sdk"), name)

"""What recording and replay both need to know about LangGraph's savers."""

from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

STATE_KEY = "langgraph"

Saver = BaseCheckpointSaver[Any]


def patch_each_class(patch: Callable[[Any], None]) -> None:
    """Apply a patch to every class of saver, including those that are defined later."""
    pending = BaseCheckpointSaver.__subclasses__()
    while pending:
        patch(kind := pending.pop())
        pending += kind.__subclasses__()

    def patch_new(kind: Any, /, **options: Any) -> None:
        super(BaseCheckpointSaver, kind).__init_subclass__(**options)
        patch(kind)

    BaseCheckpointSaver.__init_subclass__ = classmethod(patch_new)  # type: ignore[assignment]


def storage_of(saver: Saver) -> str:
    """Name where a saver keeps its threads. Savers of one class are taken to share a database, unless in memory."""
    return f"memory_{id(saver.storage):x}" if isinstance(saver, InMemorySaver) else type(saver).__name__

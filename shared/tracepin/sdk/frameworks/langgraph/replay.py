"""In a replay, every saver passes its calls to one in memory, which holds each thread as it was before the turn."""

import ast
import functools
import inspect
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from langchain_core.messages import convert_to_messages
from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from tracepin.sdk import stubs
from tracepin.sdk.frameworks.langgraph import values
from tracepin.sdk.frameworks.langgraph.savers import STATE_KEY, Saver, patch_each_class, storage_of
from tracepin.sdk.stubs import refuse

SAVER_METHODS = {name for name in vars(BaseCheckpointSaver) if name[0] != "_"} - {"serde", "with_allowlist"}
# The prebuilt agents keep their last reply here without declaring its class, and each turn writes it anew.
LAST_REPLY = "structured_response"
RECORD_AGAIN = "record it again under @tracepin.agent"

_graphs: list[Any] = []
_memories: dict[str, "Memory"] = {}  # by the storage that each stands in for
_restored: list[int] = []  # the places of the recorded threads that are taken
_restoring = threading.RLock()


def install() -> None:
    create_graph, create_interrupt = Pregel.__init__, GraphInterrupt.__init__

    @functools.wraps(create_graph)
    def remembered(self: Any, *args: Any, **kwargs: Any) -> None:
        create_graph(self, *args, **kwargs)
        _graphs.append(self)

    def from_text(self: GraphInterrupt, interrupts: Any = ()) -> None:
        create_interrupt(self, _interrupts_in(interrupts) if isinstance(interrupts, str) else interrupts)

    Pregel.__init__, GraphInterrupt.__init__ = remembered, from_text  # type: ignore[method-assign]
    BaseCheckpointSaver.__getattribute__ = _redirected  # type: ignore[method-assign,assignment]
    patch_each_class(_disconnect)


def _redirected(saver: Saver, name: str) -> Any:
    if name in SAVER_METHODS and not isinstance(saver, Memory):
        saver = _memories.setdefault(storage_of(saver), Memory(saver.serde))
    return object.__getattribute__(saver, name)


def _disconnect(kind: Any) -> None:
    """Let the app open and set up a saver of this class without reaching its database."""

    async def do_nothing(*_: Any, **__: Any) -> None: ...

    for name in vars(kind).keys() & {"setup", "asetup"}:
        setattr(kind, name, do_nothing if inspect.iscoroutinefunction(vars(kind)[name]) else lambda *_, **__: None)
    if "from_conn_string" in vars(kind):
        kind.from_conn_string = classmethod(_unconnected)


def _unconnected(kind: type[Saver], /, *_: Any, **options: Any) -> nullcontext[Saver]:
    saver = object.__new__(kind)
    BaseCheckpointSaver.__init__(saver, serde=options.get("serde"))
    return nullcontext(saver)


class Memory(InMemorySaver):
    """A saver that restores each thread from the case when it is first read."""

    def __init__(self, serde: Any) -> None:
        super().__init__(serde=serde)
        self._known: set[str] = set()

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        self._restore(config["configurable"]["thread_id"])
        return super().get_tuple(config)

    def list(self, config: Any, **options: Any) -> Iterator[CheckpointTuple]:
        if config:
            self._restore(config["configurable"]["thread_id"])
        return super().list(config, **options)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return (current or 0) + 1

    def _restore(self, thread_id: Any) -> None:
        with _restoring:
            if stubs.case and thread_id not in self._known:
                for namespace, saved in _earlier_checkpoints(str(thread_id), self.serde).items():
                    self._seed({"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}, saved)
                self._known.add(thread_id)

    def _seed(self, config: Any, saved: dict[str, Any]) -> None:
        checkpoint = empty_checkpoint()
        checkpoint["id"] = saved.get("id", checkpoint["id"])  # The ids of interrupted tasks are made from it.
        checkpoint["channel_values"], checkpoint["versions_seen"] = saved["values"], saved["seen"]
        checkpoint["channel_versions"] = saved["versions"]
        config = self.put(config, checkpoint, {"source": "loop", "step": saved["step"]}, saved["versions"])
        writes: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        for task, write in saved["writes"]:
            writes[task] += write.items()
        for task, of_task in writes.items():
            self.put_writes(config, of_task, task)


def _earlier_checkpoints(thread_id: str, serde: Any) -> dict[str, Any]:
    """Give what a thread held before the turn, by namespace."""
    threads = (stubs.case.get("state") or {}).get(STATE_KEY)
    if threads is None:
        return _from_history()
    thread = _take(thread_id, threads)
    if "failure" in thread:
        refuse(f"a case's thread was not recorded ({thread['failure']}); keep that value out of the graph's state")
    classes = _declared_classes(serde)
    try:
        return {name: _rebuilt(saved, classes) for name, saved in thread.get("checkpoints", {}).items() if saved}
    except values.UnknownClass as error:
        refuse(
            f"a case's thread holds a {error}, which the graph does not declare; "
            "name that class in the state's annotations, or in the saver's allowed_msgpack_modules"
        )
    except Exception as error:
        refuse(f"a case's thread cannot be restored ({type(error).__name__}); {RECORD_AGAIN}")


def _take(thread_id: str, threads: list[dict[str, Any]]) -> dict[str, Any]:
    """Find a thread by its id, or else by its order, as an id made from a pseudonym differs from the recorded one.

    An id that the agent was simply given must match: a change that loses it would lose the thread in production too.
    """
    free = [place for place in range(len(threads)) if place not in _restored]
    given = set(_texts_in([stubs.case.get(name) for name in ("input", "context", "arguments")]))
    same = [place for place in free if threads[place]["thread_id"] == thread_id]
    derived = [place for place in free if threads[place]["thread_id"] not in given]
    if not (places := same or derived):
        return {}
    _restored.append(places[0])
    return threads[places[0]]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    else:
        yield str(value)


def _declared_classes(serde: Any) -> set[values.ClassName]:
    """Collect the classes that LangGraph's strict mode allows: those in the app's schemas, and those that it lists."""
    listed = getattr(serde, "_allowed_msgpack_modules", None)
    classes: set[values.ClassName] = set(listed) if isinstance(listed, set) else set()
    for graph in _graphs:
        schemas = list(getattr(getattr(graph, "builder", None), "schemas", ()))
        classes |= build_serde_allowlist(schemas=schemas, channels=graph.channels)
    return classes


def _rebuilt(saved: dict[str, Any], classes: set[values.ClassName]) -> dict[str, Any]:
    def channels(recorded: dict[str, Any]) -> dict[str, Any]:
        return {name: values.load(value, classes, or_plain=name == LAST_REPLY) for name, value in recorded.items()}

    writes = [(task, channels(write)) for task, write in saved["writes"]]
    return saved | {"values": channels(saved["values"]), "writes": writes}


def _from_history() -> dict[str, Any]:
    """Make the first thread that is read from the earlier messages of a case that has no recorded threads."""
    history = stubs.case.get("history")
    if history is None:
        refuse(f"the graph has a checkpointer, and a case was recorded without its thread; {RECORD_AGAIN}")
    if _restored or not history or stubs.case.get("takes_history"):
        return {}
    if not any("messages" in graph.channels for graph in _graphs if graph.checkpointer):
        refuse(f"a case has earlier turns, and the graph's state has no `messages` for them; {RECORD_AGAIN}")
    try:
        messages = convert_to_messages([{"id": f"earlier-{place}"} | each for place, each in enumerate(history)])
    except Exception as error:
        refuse(f"LangChain cannot read a case's earlier turns ({type(error).__name__}); {RECORD_AGAIN}")
    _restored.append(0)
    return {"": {"step": 0, "values": {"messages": messages}, "versions": {"messages": 1}, "seen": {}, "writes": []}}


def _interrupts_in(text: str) -> tuple[Interrupt, ...]:
    """Read what a decorated tool gave to `interrupt`, which is recorded as the text of an exception."""
    try:
        calls: Any = ast.parse(text, mode="eval").body
        fields = [{each.arg: ast.literal_eval(each.value) for each in call.keywords} for call in calls.elts]
        return tuple(Interrupt(**each) for each in fields)
    except Exception:
        refuse("a decorated tool gave `interrupt` an object, which cannot be replayed; give it plain data")

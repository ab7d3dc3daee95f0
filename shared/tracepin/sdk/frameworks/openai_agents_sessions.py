"""Sessions of the OpenAI Agents SDK. What one held is recorded, and a replay gets that in a session of its own."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from tracepin.model.chat import text_of
from tracepin.sdk import stubs
from tracepin.sdk.agents import current_run
from tracepin.sdk.plain import plain

STATE_KEY = "openai_agents"  # It holds the `id` and `items` of each session, in the order of their first use.


class ReplaySession:
    """A session in memory. The app's own has since heard the answer under test, and belongs to a customer."""

    def __init__(self, name: str, session: Any, items: list[Any]) -> None:
        self.session_id, self.session_settings = name, getattr(session, "session_settings", None)
        self._items = list(items)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        return self._items[0 if limit is None else max(0, len(self._items) - limit) :]

    async def add_items(self, items: list[Any]) -> None:
        self._items += items

    async def pop_item(self) -> Any:
        return self._items.pop() if self._items else None

    async def clear_session(self) -> None:
        self._items.clear()


_replay_sessions: dict[str, ReplaySession] = {}


def install() -> None:
    if stubs.is_replay():
        runner = import_module("agents.run").AgentRunner
        runner.run, runner.run_streamed = _with_replay_session(runner.run), _with_replay_session(runner.run_streamed)
    else:
        persistence: Any = import_module("agents.run_internal.session_persistence")
        persistence._session_get_items = _recording(persistence._session_get_items)


def _recording(get_items: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get_items)
    async def get_and_record(session: Any, *args: Any, **kwargs: Any) -> Any:
        items = await get_items(session, *args, **kwargs)
        if run := current_run.get():
            recorded, name = run.state.setdefault(STATE_KEY, []), _name_of(session)
            if all(each["id"] != name for each in recorded):
                recorded.append({"id": name, "items": plain(items)})
        return items

    return get_and_record


def _with_replay_session(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def run_in_replay(*args: Any, **kwargs: Any) -> Any:
        if (session := kwargs.get("session")) is not None:
            name = _name_of(session)
            if name not in _replay_sessions:
                _replay_sessions[name] = ReplaySession(name, session, _earlier_items(len(_replay_sessions)))
            kwargs["session"] = _replay_sessions[name]
        return run(*args, **kwargs)

    return run_in_replay


def _name_of(session: Any) -> str:
    try:
        return str(session.session_id)
    except Exception:  # A session that the provider keeps has no id until it is used.
        return ""


def _earlier_items(place: int) -> list[Any]:
    """Give what a session held. It is found by its place, since its id may have been redacted or be random."""
    if recorded := (stubs.case.get("state") or {}).get(STATE_KEY):
        return list(recorded[place]["items"]) if place < len(recorded) else []
    # A written case, or a trace from elsewhere, has only the earlier messages.
    history = stubs.case.get("history") if place == 0 else None
    said = (each for each in history or () if isinstance(each, dict) and each.get("role") in ("user", "assistant"))
    return [{"role": each["role"], "content": text_of(each)} for each in said if text_of(each)]

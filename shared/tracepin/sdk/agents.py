"""`@tracepin.agent` and `@tracepin.tool`. In production they record; in a replay a tool answers from the recording."""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, TypeVar, cast, overload
from uuid import uuid4

from tracepin import codec
from tracepin.model.trace import AgentRun, ToolRun
from tracepin.sdk import stubs
from tracepin.sdk.events import AGENT_RUN_LABEL, Answered
from tracepin.sdk.labels import session
from tracepin.sdk.plain import plain, plain_arguments
from tracepin.sdk.warning import warn

Function = TypeVar("Function", bound=Callable[..., Any])

listeners: list[Callable[[Answered], None]] = []
_tool_runs: ContextVar[list[ToolRun] | None] = ContextVar("tracepin_tool_runs", default=None)


class _Call:
    """One call of a decorated function. With `answered` set beforehand, the function itself does not run."""

    answered = False
    result: Any = None


def _around(function: Function, watch: Callable[..., Any]) -> Function:
    """Run a function, sync or async, inside the context manager that `watch` makes of its arguments."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"tracepin cannot record the generator {function.__name__}; decorate a function that returns")

    @functools.wraps(function)
    def plain_wrapper(*args: Any, **kwargs: Any) -> Any:
        with watch(args, kwargs) as call:
            call.result = call.result if call.answered else function(*args, **kwargs)
        return call.result

    @functools.wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        with watch(args, kwargs) as call:
            call.result = call.result if call.answered else await function(*args, **kwargs)
        return call.result

    return cast(Function, async_wrapper if inspect.iscoroutinefunction(function) else plain_wrapper)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # a built-in, such as time.time
        return inspect.signature(lambda *args, **kwargs: None)


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str | None = None, ignore: Collection[str] = ()) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, ignore: Collection[str] = ()) -> Any:
    """Mark anything that touches the world: a tool, a retrieval, a clock. **It does not run in a replay.**

    `name` is what the model calls it, if not the function's name. `ignore` lists parameters that are no part of the
    call, such as a connection.
    """
    if function is None:
        return functools.partial(tool, name=name, ignore=ignore)
    hides_async = inspect.iscoroutinefunction(inspect.unwrap(function)) and not inspect.iscoroutinefunction(function)
    if (
        hides_async
        or isinstance(function, staticmethod)
        or not (callable(function) and (name or hasattr(function, "__name__")))
    ):
        raise TypeError(
            f"this {type(function).__name__} is no plain function; put @tracepin.tool directly above the def"
        )
    own_name, signature = name or function.__name__, _signature(function)
    stubs.register(own_name, function, sys._getframe(1))

    @contextmanager
    def watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Call]:
        call, runs = _Call(), _tool_runs.get()
        if stubs.is_replay():
            call.answered, call.result = stubs.ask(
                own_name, function, *plain_arguments(signature, args, kwargs, ignore)
            )
        if runs is None:
            yield call
            return
        run = ToolRun(own_name, plain_arguments(signature, args, kwargs, ignore)[0], started_s=time.monotonic())
        runs.append(run)
        token = _tool_runs.set(None)  # a tool that this one calls would not be reached in a replay
        try:
            yield call
            run.result = plain(call.result)
        except Exception as error:
            run.raised, run.result = f"{type(error).__module__}:{type(error).__qualname__}", str(error)
            raise
        finally:
            run.ended_s = time.monotonic()
            _tool_runs.reset(token)

    return _around(function, watch)


def agent(function: Function) -> Function:
    """Mark the function that answers one message, so that its own input, answer and tool calls are recorded.

    Its first parameter is the input. It may also have `history`, `context` and `time`.
    """
    signature = inspect.signature(function)

    @contextmanager
    def watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Call]:
        call = _Call()
        if not listeners or _tool_runs.get() is not None:  # no recorder, or a part of another agent
            yield call
            return
        given, run_id = plain_arguments(signature, args, kwargs, ())[0], uuid4().hex
        first = next((name for name in signature.parameters if name != "self"), "")
        run = AgentRun(given.get(first), given.get("history"), given.get("context"), datetime.now(UTC))
        token = _tool_runs.set(run.tools)
        try:
            with session(None, **cast(Any, {AGENT_RUN_LABEL: run_id})) as session_id:
                yield call
        finally:
            _tool_runs.reset(token)
        try:
            run.answer = call.result if isinstance(call.result, str) else codec.encode_text(plain(call.result))
            for listener in listeners:
                listener(Answered(session_id, run_id, run, len(codec.encode(run))))
        except Exception as error:
            warn("an agent's answer was not recorded", type(error).__name__)

    return _around(function, watch)

"""`@tracepin.agent` and `@tracepin.tool`. In production they record; in a replay a tool answers from the recording."""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, TypeVar, cast, overload
from uuid import uuid4

from tracepin import codec
from tracepin.model.trace import AgentRun, ToolRun
from tracepin.sdk import stubs
from tracepin.sdk.events import AGENT_RUN_LABEL, Answered
from tracepin.sdk.labels import session
from tracepin.sdk.plain import Arguments, answer_text, plain, plain_arguments
from tracepin.sdk.warning import warn

Function = TypeVar("Function", bound=Callable[..., Any])

listeners: list[Callable[[Answered], None]] = []
finishers: list[Callable[[AgentRun], None]] = []  # for state that a framework learnt outside the run
current_run: ContextVar[AgentRun | None] = ContextVar("tracepin_agent_run", default=None)  # only while recording
_is_in_tool = ContextVar("tracepin_is_in_tool", default=False)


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
            f"this {type(function).__name__} is not a plain function; put @tracepin.tool directly above the def"
        )
    own_name, signature = name or function.__name__, _signature(function)
    stubs.register(own_name, function, sys._getframe(1))
    if stubs.is_replay():
        stubs.defaults[own_name] = plain_arguments(signature, (), {}, ignore).defaults

    def watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> AbstractContextManager[_Call]:
        return tool_call(own_name, function, lambda: plain_arguments(signature, args, kwargs, ignore))

    return _around(function, watch)


@contextmanager
def tool_call(name: str, function: Callable[..., Any], arguments: Callable[[], Arguments]) -> Iterator[_Call]:
    """Record one call of a tool, or in a replay answer it. The caller runs the tool unless the call is `answered`."""
    call, agent_run = _Call(), current_run.get()
    if stubs.is_replay():
        call.answered, call.result = stubs.ask(name, function, arguments())
    if agent_run is None or _is_in_tool.get():  # A tool that another one calls is not reached in a replay.
        yield call
        return
    run = ToolRun(name, _recordable(name, arguments()), started_s=time.monotonic())
    agent_run.tools.append(run)
    token = _is_in_tool.set(True)
    try:
        yield call
        run.result = plain(call.result)
    except Exception as error:
        run.raised, run.result = f"{type(error).__module__}:{type(error).__qualname__}", str(error)
        raise
    finally:
        run.ended_s = time.monotonic()
        _is_in_tool.reset(token)


def _recordable(function_name: str, arguments: Arguments) -> dict[str, Any]:
    for name, kind in arguments.unrecordable.items():
        warn(f"{function_name}'s argument {name} was not recorded", f"JSON cannot hold a {kind}; pass plain data")
    return arguments.given


def agent(function: Function) -> Function:
    """Mark the function that answers one message, so that its own input, answer and tool calls are recorded.

    Its first parameter is the input. Every other argument is recorded too, and given back in a replay.
    """
    signature = inspect.signature(function)

    @contextmanager
    def watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Call]:
        call = _Call()
        if not listeners or current_run.get() is not None:  # no recorder, or a part of another agent
            yield call
            return
        given, run_id = _recordable(function.__name__, plain_arguments(signature, args, kwargs, ["self"])), uuid4().hex
        first = next((each for each in signature.parameters.values() if each.name not in ("self", "cls")), None)
        asked = given.pop(first.name, None) if first and first.kind is not first.VAR_POSITIONAL else None
        run = AgentRun(
            asked, given.pop("history", None), given.pop("context", None), datetime.now(UTC), arguments=given
        )
        token = current_run.set(run)
        try:
            with session(None, **cast(Any, {AGENT_RUN_LABEL: run_id})) as session_id:
                yield call
        finally:
            current_run.reset(token)
        try:
            run.answer = answer_text(call.result)
            run.framework_tools = sorted(stubs.framework_tools)
            for finish in finishers:
                finish(run)
            for listener in listeners:
                listener(Answered(session_id, run_id, run, len(codec.encode(run))))
        except Exception as error:
            warn("an agent's answer was not recorded", type(error).__name__)

    return _around(function, watch)

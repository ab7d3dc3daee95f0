"""Records what an MCP client asks of its servers, and answers it in a replay. It serves `mcp` 1 and 2.

A handshake or a list describes the server, and is kept in the run's state. Every other request is a step.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import mcp

from tracepin.model.case import as_text
from tracepin.sdk import stubs
from tracepin.sdk.agents import current_run, finishers, tool_call
from tracepin.sdk.frameworks import mcp_names, mcp_servers, mcp_transports
from tracepin.sdk.plain import Arguments
from tracepin.sdk.warning import warn

Json = dict[str, Any]
Send = Callable[[], Awaitable[Any]]

McpError: Any = vars(mcp)["McpError" if mcp_transports.IS_VERSION_1 else "MCPError"]

DISCOVER = "server/discover"
LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
# These only tend the connection, and their result is empty.
UPKEEP = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
NO_SUCH_METHOD = {"error": {"code": -32601, "message": "Method not found"}}


def install() -> None:
    session: Any = mcp.ClientSession
    send_request, send_discover = session.send_request, getattr(session, "send_discover", None)

    @wraps(send_request)
    async def request(self: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any) -> Any:
        send = partial(send_request, self, request, result_type, *args, **kwargs)
        parse = getattr(result_type, "validate_python", None) or result_type.model_validate
        return await _exchange(self, request, send, parse)

    async def discover(self: Any, *args: Any, **kwargs: Any) -> Any:
        assert send_discover
        return await _exchange(self, {"method": DISCOVER}, partial(send_discover, self, *args, **kwargs), dict)

    session.send_request = request
    if send_discover:
        session.send_discover = discover
    mcp_transports.install()
    finishers.append(mcp_servers.add_known_servers)


async def _exchange(session: object, request: Any, send: Send, parse: Callable[[Json], Any]) -> Any:
    sent = request if isinstance(request, dict) else request.model_dump(by_alias=True, mode="json", exclude_none=True)
    method, params, server = sent["method"], sent.get("params", {}), mcp_transports.server_of(session)
    if method in UPKEEP:
        return parse({}) if stubs.is_replay() else await send()
    if method not in ("initialize", DISCOVER, *LISTS):
        return await _step(server, method, params, send, parse)

    asked = f"{method} {params.get('cursor', '')}".strip()
    if server is None:  # A server in this process is the app's own code, so it describes itself in a replay too.
        result = await send()
    elif stubs.is_replay():
        result = parse(_recorded_description(server, asked))
    else:
        result = await _record_description(server, asked, send)
    with _quietly():
        if method == "tools/list":
            stubs.declare(tool.name for tool in result.tools)
        mcp_names.follow_renaming()
    return result


async def _record_description(server: str, asked: str, send: Send) -> Any:
    try:
        result = await send()
    except McpError as error:
        with _quietly():
            mcp_servers.remember(server, {asked: {"error": _as_json(error.error)}})
        raise
    with _quietly():
        mcp_servers.remember(server, {asked: {"result": _as_json(result)}})
    return result


def _recorded_description(server: str, asked: str) -> Json:
    answers = mcp_servers.recorded_answers(server)
    if not answers:
        raise ConnectionError("this MCP server did not answer in the recording")
    # A client that cannot discover a server falls back on the older handshake.
    answer = answers.get(asked, NO_SUCH_METHOD if asked == DISCOVER else None)
    if answer is None:
        stubs.refuse(f"the agent asks an MCP server for {asked}, which the case does not hold; record again")
    if "error" in answer:
        error = mcp.ErrorData(**answer["error"])
        raise McpError(error) if mcp_transports.IS_VERSION_1 else McpError.from_error_data(error)
    return dict(answer["result"])


async def _step(server: str | None, method: str, params: Json, send: Send, parse: Callable[[Json], Any]) -> Any:
    """Record or answer a call of a tool, or a request such as `resources/read`, which is named after its method."""
    if not (stubs.is_replay() or current_run.get()):
        return await send()
    name, arguments = _as_call(server, method, params)
    stubs.declare([name])
    try:
        with tool_call(name, _step, lambda: Arguments(arguments, {}, {})) as call:
            if not stubs.is_replay():
                result = await send()
                with _quietly():
                    call.result = _as_json(result)
                return result
    except McpError as error:
        with _quietly():
            _keep_details(error)
        raise
    if not call.answered:
        stubs.refuse(f"{name} belongs to an MCP server, which replays never connect to; remove it from the live tools")
    if call.result is None:
        raise TimeoutError(f"{name} was cancelled in the recording")
    return parse(_as_tool_result(call.result) if method == "tools/call" else call.result)


def _as_call(server: str | None, method: str, params: Json) -> tuple[str, Json]:
    """Give a step's name and arguments. Like a header, `_meta` is no part of the call, and may hold a key."""
    rest = {name: value for name, value in params.items() if name not in ("_meta", "requestState")}
    if method != "tools/call":
        return method, rest
    name, arguments = rest.pop("name"), rest.pop("arguments", {})
    if mcp_servers.is_shared(name):  # Otherwise a call to the wrong server would pass.
        rest["server"] = server
    return name, arguments | {f"mcp_{key}": value for key, value in rest.items()}


def _as_tool_result(result: Any) -> Json:
    """Wrap a bare value as a server would. A written case's stub is one, and so is a result from another log."""
    if isinstance(result, dict) and (isinstance(result.get("content"), list) or result.keys() & {"resultType", "task"}):
        return result
    structured = result if isinstance(result, dict) else {"result": result}
    return {"content": [{"type": "text", "text": as_text(result)}], "structuredContent": structured}


def _keep_details(error: Any) -> None:
    if not stubs.is_replay():
        mcp_servers.remember_error(_as_json(error.error))
    elif details := mcp_servers.recorded_error(str(error)):
        error.error = mcp.ErrorData(**details)


def _as_json(value: Any) -> Json:
    return dict(value if isinstance(value, dict) else value.model_dump(by_alias=True, mode="json", exclude_unset=True))


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep the recorder's own failure from the app, in production."""
    try:
        yield
    except Exception as error:
        if stubs.is_replay():
            raise
        warn("an MCP request was not recorded", type(error).__name__)

"""Notes which MCP server each connection leads to. In a replay, the connection leads nowhere."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import anyio
import mcp

from tracepin.sdk import stubs
from tracepin.sdk.frameworks import mcp_servers

IS_VERSION_1 = hasattr(mcp, "McpError") and not hasattr(mcp, "MCPError")
TRANSPORTS = {
    "stdio_client": "mcp.client.stdio",
    "sse_client": "mcp.client.sse",
    "streamable_http_client": "mcp.client.streamable_http",
    "streamablehttp_client": "mcp.client.streamable_http",
}

_servers: dict[int, str] = {}  # by the id of each open connection's write stream


def install() -> None:
    wrappers = {}
    for name, home in TRANSPORTS.items():
        if transport := vars(import_module(home)).get(name):
            wrappers[id(transport)] = _wrapped(transport, gives_session_id=IS_VERSION_1 and "http" in name)
    # The app and its frameworks have mostly imported these functions by name already.
    for module in [each for each in list(sys.modules.values()) if type(each) is ModuleType]:
        for name, value in list(vars(module).items()):
            if id(value) in wrappers:
                setattr(module, name, wrappers[id(value)])


def server_of(session: object) -> str | None:
    """Give the fingerprint of a session's server, or None if it runs in this process or has a custom transport."""
    writer = getattr(session, "_dispatcher", session)
    return _servers.get(id(getattr(writer, "_write_stream", None)))


def _wrapped(transport: Callable[..., Any], gives_session_id: bool) -> Callable[..., Any]:
    @asynccontextmanager
    @wraps(transport)
    async def connect(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        server, name = _identify(args[0] if args else kwargs.get("server") or kwargs.get("url"))
        if stubs.is_replay():
            server, connection = mcp_servers.match(server, name), _nowhere(name, gives_session_id)
        else:
            mcp_servers.remember(server, {})
            connection = transport(*args, **kwargs)
        async with connection as streams:
            _servers[id(streams[1])] = server
            try:
                yield streams
            finally:
                _servers.pop(id(streams[1]), None)

    return connect


def _identify(target: Any) -> tuple[str, str]:
    """Give a server's fingerprint, and a name for messages. Its headers and environment are never looked at."""
    if hasattr(target, "command"):
        address = " ".join(map(str, [target.command, *target.args, target.cwd or ""]))
        return mcp_servers.fingerprint("stdio", address), f"the one that {Path(target.command).name} starts"
    return mcp_servers.fingerprint("http", str(target)), f"the one at {urlsplit(str(target)).hostname}"


@asynccontextmanager
async def _nowhere(name: str, gives_session_id: bool) -> AsyncIterator[tuple[Any, ...]]:
    silent, read = anyio.create_memory_object_stream[Any]()
    write, unread = anyio.create_memory_object_stream[Any]()
    write.send = partial(_drop_or_refuse, name)  # type: ignore[method-assign]
    with silent, read, write, unread:
        yield (read, write, lambda: None) if gives_session_id else (read, write)


async def _drop_or_refuse(name: str, sent: Any) -> None:
    """Drop a notification. A request gets here only by passing the session's hooks, and would wait for ever."""
    message = sent.message.model_dump()
    if "id" in message and "method" in message:
        stubs.refuse(
            f"the agent sends {message['method']} to an MCP server ({name}), which is not replayed; "
            "put that code in a function under @tracepin.tool"
        )

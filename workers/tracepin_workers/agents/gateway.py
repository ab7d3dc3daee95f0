"""The server that takes an agent's model and tool calls in a replay. Each replay has its own secret address."""

import asyncio
import os
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiohttp import web

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.apis.registry import APIS
from tracepin.config.providers import is_secret_header
from tracepin.model.chat import Reply, ToolCall, tool_calls_of
from tracepin_workers.agents.http_server import json_object, json_response, listen
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.replay.transcript import AgentStep

HOST_VARIABLE = "TRACEPIN_CALLBACK_HOST"
API_AT_PATH = {api.path: api for api in APIS.values() if not api.model_in_path}
# These describe the agent's own connection, client library, account or trace, and not its request.
LOCAL_HEADER = re.compile(
    r"host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|user-agent|cache-control|baggage"
    r"|trace(parent|state)|openai-(organization|project)|accept.*|(content|proxy|x-stainless|x-forwarded)-.*",
    re.IGNORECASE,
)
MAX_CALLS = 100


class Mismatch(NamedTuple):
    """A tool call that differs from the recorded call to the same tool."""

    call: ToolCall
    recorded: ToolCall
    replies_before: int


@dataclass
class AgentSession:
    """One replay of one agent, as the gateway sees it."""

    tools: AgentTools
    callable_tools: set[str]  # stubbed, a framework's own, or allowed to be live
    live: Collection[str]
    overrides: dict[str, Any]  # the arm's model and parameters; a null drops one
    relay: Callable[[ModelApi, dict[str, Any]], Awaitable[Reply]]
    replies: list[Reply] = field(default_factory=list)
    request: dict[str, Any] | None = None  # the first that the agent sent
    input_length: int = 0
    steps: list[AgentStep] = field(default_factory=lambda: [AgentStep(None, [])])
    error: str | None = None  # the agent's own doing
    fault: Exception | None = None  # not the agent's doing: to be raised once it has returned
    mismatches: list[Mismatch] = field(default_factory=list)
    calls: int = 0
    waiting: int = 0
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def is_over(self) -> bool:
        return bool(self.tools.responder.stopped or self.error or self.fault)

    def count_call(self) -> None:
        self.calls, self.heard_at = self.calls + 1, time.monotonic()
        if self.calls > MAX_CALLS:
            self.error = "it kept calling and never answered"


class Gateway:
    def __init__(self) -> None:
        self._sessions: dict[str, AgentSession] = {}
        self._server: tuple[web.AppRunner, str] | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        async with self._starting:
            routes = [web.post("/{session}/tool", self._tool), web.post("/{session}/v1/{path:.*}", self._model)]
            try:
                self._server = self._server or await listen(routes, os.environ.get(HOST_VARIABLE, "127.0.0.1"))
            except OSError as error:
                raise Misconfigured(
                    f"cannot listen for agents ({error}); set {HOST_VARIABLE} to this machine"
                ) from None

    async def close(self) -> None:
        if self._server:
            await self._server[0].cleanup()

    @contextmanager
    def open_for(self, session: AgentSession) -> Iterator[dict[str, str]]:
        assert self._server
        self._sessions[secret := secrets.token_hex(16)] = session
        try:
            yield {"model_url": f"{self._server[1]}/{secret}/v1", "tool_url": f"{self._server[1]}/{secret}/tool"}
        finally:
            del self._sessions[secret]

    def _session(self, request: web.Request) -> AgentSession:
        if (session := self._sessions.get(request.match_info["session"])) is None:
            raise web.HTTPNotFound
        session.count_call()
        return session

    async def _tool(self, request: web.Request) -> web.Response:
        session = self._session(request)
        match await json_object(request):
            case _ if session.is_over:
                return json_response({"stop": True})
            case {"stubbed_tools": list(names)}:
                session.callable_tools.update(map(str, names))
                return json_response({})
            case {"name": str(name), "arguments": dict(arguments), "is_step": True}:
                session.tools.note(ToolCall(name, arguments))
                session.steps[-1].calls.extend(session.tools.sequence[-1])
                return json_response({})
            case {"name": str(name), "unrecordable": dict(kinds)} if kinds:
                parameter, kind = next(iter(kinds.items()))
                session.fault = Misconfigured(
                    f"the tool {name} was given a {kind} as `{parameter}`, which cannot be compared; pass plain data, "
                    f'a dataclass or a pydantic model, or write @tracepin.tool(ignore=["{parameter}"])'
                )
                return json_response({"stop": True})
            case {"name": str(name), "arguments": dict(arguments)} as said if isinstance(
                said.get("defaults", {}), dict
            ):
                result = session.tools.answer(ToolCall(name, arguments), said.get("defaults", {}))
                session.steps[-1].calls.extend(session.tools.sequence[-1])
                if session.tools.mismatch:
                    session.mismatches.append(Mismatch(*session.tools.mismatch, len(session.replies)))
                return json_response(result)
        raise web.HTTPBadRequest(text="a tool call needs a name and an object of arguments")

    async def _model(self, request: web.Request) -> web.Response:
        session, path = self._session(request), request.match_info["path"].removeprefix("v1/")
        body = {
            key: value for key, value in (await json_object(request) | session.overrides).items() if value is not None
        }
        if path not in API_AT_PATH:
            session.fault = Misconfigured(
                f"the agent called /{path[:60]}, which is not replayed; put that call in a tool"
            )
        elif hosted := _hosted_tools(body, API_AT_PATH[path]) - set(session.live):
            session.fault = Misconfigured(
                f"the agent offers {min(hosted)}, which cannot be stubbed; allow it with --live"
            )
        elif body.get("n") not in (None, 1) and (body.get("tools") or body.get("functions")):
            session.fault = Misconfigured(
                "the agent asks for several choices, and only one's tool calls can be checked"
            )
        if session.is_over:
            return _ended()
        session.waiting += 1
        try:
            reply = await session.relay(API_AT_PATH[path].with_agent_headers(own_headers(request.headers)), body)
        except Exception as fault:
            session.fault = fault
            return _ended()
        finally:
            session.waiting, session.heard_at = session.waiting - 1, time.monotonic()
        session.replies.append(reply)
        session.steps.append(AgentStep(reply, []))
        session.request = session.request or body
        session.input_length += len(codec.encode(body))
        session.error = session.error or reply.error
        for call in tool_calls_of(reply.message):
            if call.name not in session.callable_tools:  # it may be real, so the agent never hears of it
                session.tools.block(call)
        if session.is_over:
            return _ended()
        kind = "text/event-stream" if body.get("stream") else "application/json"
        return web.Response(body=(reply.raw or "").encode(errors="replace"), content_type=kind)


def own_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Give the headers that an agent set to shape its call, such as `anthropic-beta`, and never its keys."""
    kept: dict[str, str] = {}
    for name, value in headers.items():
        if not (LOCAL_HEADER.fullmatch(name) or is_secret_header(name, value)):
            name = name.lower()
            kept[name] = f"{kept[name]},{value}" if name in kept else value
    return kept


def _hosted_tools(body: dict[str, Any], api: ModelApi) -> set[str]:
    """Give the kinds of offered tool whose calls do not come back as function calls, and so cannot be stopped."""
    tools = body["tools"] if isinstance(body.get("tools"), list) else []
    kinds = {str(tool.get("type") or "function") for tool in tools if isinstance(tool, dict)}
    kinds.difference_update(api.app_tool_types)
    return kinds | {name for name in ("mcp_servers", "web_search_options") if body.get(name) is not None}


def _ended() -> web.Response:
    """Tell the agent that its replay has stopped, with a status that no SDK retries."""
    return json_response({"error": {"type": "replay_stopped", "message": "tracepin has stopped this replay"}}, 400)

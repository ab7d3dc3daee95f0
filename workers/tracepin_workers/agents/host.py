"""Serves a Python function as a target. It runs in guarded child processes, so a crash or a hang costs one case."""

import asyncio
import hmac
import random
from collections.abc import Collection
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from tracepin import codec
from tracepin.config.project import ReplaySettings
from tracepin.model.arm import Agent
from tracepin_workers.agents.gateway import own_headers
from tracepin_workers.agents.http_server import json_object, json_response, listen
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.sandbox.process import AgentProcess

PROTOCOL = 1
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
MIN_AT_ONCE, MAX_AT_ONCE = 4, 64
CPU_AT_ONCE_S, MEMORY_AT_ONCE_KIB = 12, 2 * 2**20  # what the cases that run together may need between them
EMBEDDINGS_PATH = "model_url/v1/embeddings"


class Host:
    def __init__(
        self, agent: Agent, settings: ReplaySettings, provider_keys: Collection[str], token: str | None
    ) -> None:
        """`provider_keys` names the variables whose keys the agent must not be able to spend past the limiter."""
        self._agent, self._settings, self._provider_keys, self._token = agent, settings, provider_keys, token
        self._processes: list[AgentProcess] = []
        self._idle: list[AgentProcess] = []
        self._starting = asyncio.Lock()
        self._running, self._cases_at_once = 0, settings.processes or MIN_AT_ONCE
        self._embedded_on_import: set[str] = set()  # the requests' digests
        self._called_on_import: str | None = None
        self._server: web.AppRunner | None = None
        self._client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())

    async def start(self, host: str = "127.0.0.1", port: int = 0) -> str:
        """Start serving, and give the address. Raise `Misconfigured` if the function cannot be loaded."""
        first = await self._new_process()
        self._idle.append(first)
        self.guard, self._tools, self._defaults = first.guard, first.tools, first.defaults
        # Under hooks, each case needs a process and a copy of its own, so there are never more.
        self._may_grow = first.guard == "namespace" and not self._settings.processes
        self._server, url = await listen([web.get("/", self._describe), web.post("/", self._replay)], host, port)
        return url

    async def close(self) -> None:
        if self._server:
            await self._server.cleanup()
        await asyncio.gather(self._client.close(), *(process.close() for process in self._processes))

    def _admit(self, request: web.Request) -> None:
        if self._token:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                raise web.HTTPUnauthorized
        elif request.url.host not in LOOPBACK_NAMES or "Origin" in request.headers:  # a web page is no worker
            raise web.HTTPForbidden

    async def _describe(self, request: web.Request) -> web.Response:
        self._admit(request)
        optional = {
            "guard": self.guard,
            "allowed": self._settings.allow,
            "cases_at_once": self._cases_at_once,
            "defaults": self._defaults,
        }
        return json_response({"protocol": PROTOCOL, "replay_mode": True, "stubbed_tools": self._tools} | optional)

    async def _replay(self, request: web.Request) -> web.Response:
        self._admit(request)
        case = await json_object(request)
        if self._running >= self._cases_at_once:
            raise web.HTTPServiceUnavailable
        self._running += 1
        try:
            result = await self._run(case)
        except Misconfigured as error:
            result = {"unfit": str(error)}
        finally:
            self._running -= 1
        if self._may_grow and "answer" in result:
            self._may_grow, self._cases_at_once = False, _how_many_fit(result["cpu_s"], result["grown_kib"])
        return json_response(
            {"replay_mode": True} | {key: result[key] for key in ("answer", "error", "unfit") if key in result}
        )

    async def _run(self, case: dict[str, Any]) -> dict[str, Any]:
        if self.guard == "namespace":
            async with self._starting:
                if not self._idle[0].is_alive:
                    self._idle[0] = await self._new_process()
            return await self._idle[0].replay(case, partial(self._relay, case))
        process = self._idle.pop() if self._idle else await self._new_process()
        try:
            return await process.replay(case, partial(self._relay, case))
        finally:
            if process.is_alive:
                self._idle.append(process)

    async def _new_process(self) -> AgentProcess:
        self._processes.append(process := AgentProcess(self._agent, self._settings, self._provider_keys))
        try:
            await process.start(self._on_import)
        finally:
            if self._called_on_import:  # That is the cause, whatever error it led to.
                raise Misconfigured(
                    f"{self._agent.label} calls {self._called_on_import} on import, where no recording can answer; "
                    "make that call inside the function that answers"
                )
        return process

    async def _on_import(self, request: web.BaseRequest, path: str) -> web.Response:
        body = await json_object(request)
        if path == EMBEDDINGS_PATH:
            self._embedded_on_import.add(codec.fingerprint(body))
            return _placeholder_embeddings(body)
        self._called_on_import = f"the tool {body.get('name')}" if path == "tool_url" else "a model"
        raise web.HTTPBadRequest(text="no case is being replayed")

    async def _relay(self, case: dict[str, Any], request: web.BaseRequest, path: str) -> web.Response:
        """Pass a child's call on to the address for its case, since a child's own addresses never change."""
        if path == EMBEDDINGS_PATH:
            body = await json_object(request)
            if codec.fingerprint(body) in self._embedded_on_import:  # Some agents are imported anew for each case.
                return _placeholder_embeddings(body)
        kind = "tool_url" if path == "tool_url" else "model_url"
        url = str(case.get(kind)) + path.removeprefix(kind).removeprefix("/v1")
        try:
            sent, headers = await request.read(), own_headers(request.headers)
            async with self._client.post(url, data=sent, headers=headers, allow_redirects=False) as reply:
                return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)
        except aiohttp.ClientError:
            raise web.HTTPBadRequest(text="the worker cannot be reached; check TRACEPIN_CALLBACK_HOST") from None


def _how_many_fit(cpu_s: float, grown_kib: int) -> int:
    """Say how many cases may run at once, from what one needed. Too many would time out, or use up the memory."""
    fitting = min(CPU_AT_ONCE_S / max(cpu_s, 0.001), MEMORY_AT_ONCE_KIB / max(grown_kib, 1))
    return max(MIN_AT_ONCE, min(MAX_AT_ONCE, int(fitting)))


def _placeholder_embeddings(body: dict[str, Any]) -> web.Response:
    """Let an index be built on import, at no cost. No replay can search it, as its query would have to be embedded."""
    given = body.get("input")
    count = len(given) if isinstance(given, list) and given and not isinstance(given[0], int) else 1
    size = body.get("dimensions") or (3072 if "large" in str(body.get("model")) else 1536)
    draw = random.Random(0).random
    vector = [round(draw(), 3) for _ in range(size)]
    data = [{"object": "embedding", "index": place, "embedding": vector} for place in range(count)]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return json_response({"object": "list", "model": body.get("model"), "data": data, "usage": usage})

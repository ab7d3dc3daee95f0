"""Serves a Python function as a target. It runs in child processes, so a crash or a hang costs one case."""

import asyncio
import hmac
import os
import secrets
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp import web

from tracepin import codec
from tracepin.model.arm import Agent
from tracepin.sdk.stubs import TOOL_URL_VARIABLE
from tracepin_workers.agents.http_server import LARGEST_BODY, json_object, json_response, listen

PROTOCOL = 1
LOAD_TIMEOUT_S = 120
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
NO_KEY = "replay"


class CannotLoad(Exception):
    pass


@dataclass(eq=False)
class _Child:
    process: asyncio.subprocess.Process
    slot: str  # the secret in its addresses

    async def read(self) -> dict[str, Any]:
        assert self.process.stdout
        if line := await self.process.stdout.readline():
            return codec.decode(line, dict[str, Any])
        return {"error": f"its process ended with status {await self.process.wait()}", "crashed": True}

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()


class Host:
    def __init__(self, agent: Agent, processes: int, hidden: Collection[str], token: str | None) -> None:
        """`hidden` names the variables that hold keys, which the agent must not be able to spend past the limiter."""
        self._agent, self._hidden, self._token = agent, hidden, token
        self._free = asyncio.Semaphore(processes)
        self._idle: list[_Child] = []
        self._children: set[_Child] = set()
        self._cases: dict[str, dict[str, Any]] = {}  # by slot: the one that its child is on
        self._tools: list[str] = []
        self._servers: list[web.AppRunner] = []
        self._client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())

    async def start(self, host: str = "127.0.0.1", port: int = 0) -> str:
        """Start serving, and give the address. Raise `CannotLoad` if the function cannot be loaded."""
        relay, self._relay_url = await listen([web.post("/{slot}/{to:model_url|tool_url}{path:.*}", self._relay)])
        self._servers.append(relay)
        self._idle.append(await self._new_child())
        server, url = await listen([web.get("/", self._describe), web.post("/", self._replay)], host, port)
        self._servers.append(server)
        return url

    async def close(self) -> None:
        await asyncio.gather(*(server.cleanup() for server in self._servers), self._client.close())
        await asyncio.gather(*(child.kill() for child in self._children))

    def _admit(self, request: web.Request) -> None:
        if self._token:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                raise web.HTTPUnauthorized
        elif request.url.host not in LOOPBACK_NAMES or "Origin" in request.headers:  # a web page is no worker
            raise web.HTTPForbidden

    async def _describe(self, request: web.Request) -> web.Response:
        self._admit(request)
        return json_response({"protocol": PROTOCOL, "replay_mode": True, "stubbed_tools": self._tools})

    async def _replay(self, request: web.Request) -> web.Response:
        self._admit(request)
        case = await json_object(request)
        if self._free.locked():
            raise web.HTTPServiceUnavailable
        async with self._free:
            try:
                result = await self._run(case)
            except CannotLoad as error:
                result = {"error": str(error)}
        return json_response(
            {"replay_mode": True} | {key: result[key] for key in ("answer", "error", "unfit") if key in result}
        )

    async def _run(self, case: dict[str, Any]) -> dict[str, Any]:
        child, result = self._idle.pop() if self._idle else await self._new_child(), {"crashed": True}
        self._cases[child.slot] = case
        try:
            assert child.process.stdin
            child.process.stdin.write(codec.encode(case) + b"\n")
            result = await child.read()
        finally:
            del self._cases[child.slot]
            if "crashed" in result:  # or the worker has stopped waiting
                await self._discard(child)
            else:
                self._idle.append(child)
        return result

    async def _discard(self, child: _Child) -> None:
        self._children.discard(child)
        await child.kill()

    async def _new_child(self) -> _Child:
        slot, pipe = secrets.token_hex(16), asyncio.subprocess.PIPE
        command = sys.executable, "-P", "-m", "tracepin.sdk.child", self._agent.name, *self._agent.copy_of
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=self._agent.folder,
            env=self._environment(f"{self._relay_url}/{slot}"),
            stdin=pipe,
            stdout=pipe,
            stderr=None if os.environ.get("TRACEPIN_AGENT_OUTPUT") else asyncio.subprocess.DEVNULL,
            limit=LARGEST_BODY,
            start_new_session=True,
        )
        self._children.add(child := _Child(process, slot))
        hello: dict[str, Any] = {"error": f"it did not load in {LOAD_TIMEOUT_S} s"}
        try:
            with suppress(TimeoutError):
                hello = await asyncio.wait_for(child.read(), LOAD_TIMEOUT_S)
            hello = {"error": hello["unfit"]} if "unfit" in hello else hello
        finally:
            if "error" in hello:
                await self._discard(child)
        if "error" in hello:
            raise CannotLoad(f"{self._agent.name} cannot be loaded: {hello['error']}")
        self._tools = hello["tools"]
        return child

    def _environment(self, own_url: str) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRACEPIN_")}
        direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
        return inherited | {
            **dict.fromkeys((*(inherited.keys() & set(self._hidden)), "OPENAI_API_KEY", "ANTHROPIC_API_KEY"), NO_KEY),
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{own_url}/model_url/v1"),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
            "ANTHROPIC_BASE_URL": f"{own_url}/model_url",
            TOOL_URL_VARIABLE: f"{own_url}/tool_url",
        }

    async def _relay(self, request: web.Request) -> web.Response:
        """Pass a child's call on to the address for its current case, since a child's own addresses never change."""
        if (case := self._cases.get(request.match_info["slot"])) is None:
            raise web.HTTPBadRequest(text="no case is being replayed")
        url = str(case.get(request.match_info["to"])) + request.match_info["path"].removeprefix("/v1")
        try:
            async with self._client.post(url, data=await request.read(), allow_redirects=False) as reply:
                return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)
        except aiohttp.ClientError:
            raise web.HTTPBadRequest(text="the worker cannot be reached; check TRACEPIN_CALLBACK_HOST") from None

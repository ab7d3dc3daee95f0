"""The worker's side of a guarded child process."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from tracepin import codec
from tracepin.config.project import ReplaySettings
from tracepin.model.arm import Agent
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.sandbox.environment import replay_environment
from tracepin_workers.sandbox.launch import LARGEST_BODY, Address, Allowed, Guard, Launch
from tracepin_workers.sandbox.scratch import Scratch

LOAD_TIMEOUT_S = 120
MAX_LISTENERS = 250

# It is given a child's request, and the request's path after the secret.
Handler = Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]


class AgentProcess:
    def __init__(self, agent: Agent, settings: ReplaySettings, provider_keys: Collection[str]) -> None:
        self._agent, self._settings, self._provider_keys = agent, settings, provider_keys
        self._allowed, self._secret = allowed_of(settings.allow), secrets.token_hex(16)
        self._resources = AsyncExitStack()
        self._late_libraries: list[str] = []
        self._imported: set[str] = set()
        self.guard: Guard = "hooks"
        self.tools: list[str] = []
        self.defaults: dict[str, dict[str, Any]] = {}

    async def start(self, on_request: Handler) -> None:
        """Import the agent, or as much of it as replays can share."""
        loaded = await self._launch(None, on_request)
        self.guard, self.tools, self.defaults = loaded["guard"], loaded["tools"], loaded["defaults"]
        for libraries in (loaded["libraries"], list[str]()):
            if not loaded["can_fork"]:
                await self.close()
                loaded = await self._launch(libraries, on_request)
        if self._settings.guard not in (None, self.guard):
            raise Misconfigured(
                "this machine does not allow Linux namespaces; allow unprivileged ones, or remove replay.guard"
            )
        if self.guard == "hooks":
            await asyncio.to_thread(self._scratch.keep)

    async def close(self) -> None:
        await self._resources.aclose()

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def replay(self, case: dict[str, Any], on_request: Handler) -> dict[str, Any]:
        """Replay a case in a fork. Under namespaces many may run at once, and otherwise they share one copy."""
        if self.guard == "hooks":
            await asyncio.to_thread(self._scratch.restore)
        libraries, self._late_libraries = self._late_libraries, []
        outcome = await self._converse(case | {"libraries": libraries}, on_request)
        self._late_libraries += [name for name in outcome.get("libraries", ()) if name not in self._imported]
        self._imported.update(self._late_libraries)
        return outcome

    async def _launch(self, libraries: list[str] | None, on_request: Handler) -> dict[str, Any]:
        agent, allowed = self._agent, self._allowed
        assert agent.folder
        sources = list(agent.copy_of or [agent.folder])
        working_folder = Path(sources[-1], Path(agent.folder).relative_to(sources[0]))
        real = [os.path.relpath(path, working_folder) for path in allowed.paths]
        linked = [*self._settings.link, *real]
        scratch = self._scratch = await asyncio.to_thread(Scratch, agent, linked, allowed.variables)
        self._resources.callback(scratch.remove)

        self._control, theirs = socket.socketpair()
        self._resources.enter_context(self._control)
        output = sys.stderr.fileno() if os.environ.get("TRACEPIN_AGENT_OUTPUT") else asyncio.subprocess.DEVNULL
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-u", "-m", "tracepin_workers.sandbox.child", str(theirs.fileno())),
                cwd=scratch.folder,
                env=replay_environment(self._provider_keys, allowed.variables, scratch.temporary),
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._resources.push_async_callback(self._process.wait)
        self._resources.callback(_kill_group, self._process.pid)
        launch = Launch(
            agent.name,
            str(scratch.root),
            str(scratch.copy),
            sources,
            allowed,
            self._settings.guard,
            self._secret,
            libraries,
        )
        assert self._process.stdin
        self._process.stdin.write(codec.encode(launch))
        self._process.stdin.close()

        loaded: dict[str, Any] = {"error": f"it did not load in {LOAD_TIMEOUT_S} s"}
        with suppress(TimeoutError):
            loaded = await asyncio.wait_for(self._converse(None, on_request), LOAD_TIMEOUT_S)
        if "unfit" in loaded:
            error = f" ({loaded['error']})" if loaded.get("error") else ""
            raise Misconfigured(f"{agent.label}, on import: {loaded['unfit']}{error}")
        if "error" in loaded:
            raise Misconfigured(
                f"{agent.label} cannot be loaded: {loaded['error']}; name a function as module:function, from the "
                "working directory, and list under replay.allow any variable whose dummy value it cannot take"
            )
        return loaded

    async def _converse(self, case: dict[str, Any] | None, on_request: Handler) -> dict[str, Any]:
        """Open a channel for the import or for one case, and serve the child's sockets until it says how it ended."""
        loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            channel, theirs = socket.socketpair()
            stack.enter_context(channel).setblocking(False)
            try:
                with theirs:
                    socket.send_fds(self._control, [b"."], [theirs.fileno()])
                if case is not None:
                    await loop.sock_sendall(channel, codec.encode(case) + b"\n")
                await _readable(channel)
                process_id, descriptors, *_ = socket.recv_fds(channel, 4, MAX_LISTENERS)
            except ConnectionError:
                descriptors = []
            if not descriptors:
                return {"error": "its process could not be started"}
            if case is not None:
                stack.callback(_kill_group, int.from_bytes(process_id))
            await self._serve([socket.socket(fileno=each) for each in descriptors], on_request, stack)
            lines, writer = await asyncio.open_connection(sock=channel, limit=LARGEST_BODY)
            stack.callback(writer.close)
            line = await lines.readline()
            return codec.decode(line, dict[str, Any]) if line else {"error": "its process ended"}

    async def _serve(self, listeners: list[socket.socket], on_request: Handler, stack: AsyncExitStack) -> None:
        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            secret, _, path = request.path.removeprefix("/").partition("/")
            if not secrets.compare_digest(secret.encode(), self._secret.encode()):
                raise web.HTTPNotFound
            return await on_request(request, path)

        gateway, *passed_on = listeners
        loop = asyncio.get_running_loop()
        new_request = partial(web.BaseRequest, loop=loop, client_max_size=LARGEST_BODY)
        server = web.Server(handle, request_factory=new_request, access_log=None, handler_cancellation=True)
        stack.callback(_drop_connections, server)
        stack.callback((await loop.create_server(server, sock=gateway)).close)
        for listener, address in zip(passed_on, self._allowed.addresses, strict=False):
            stack.callback((await asyncio.start_server(partial(_pass_on, address), sock=listener)).close)


def allowed_of(names: Collection[str]) -> Allowed:
    """Sort the names under `replay.allow` by their shapes, which the config has checked."""
    allowed = Allowed()
    for name in dict.fromkeys(names):
        host, _, port = name.rpartition(":")
        if "/" in name:
            if not (path := Path(name).expanduser().resolve()).exists():
                raise Misconfigured(f"replay.allow names {name}, which does not exist; create it, or name its folder")
            allowed.paths.append(str(path))
        elif host:
            address = ("127.0.0.1" if host == "localhost" else host.lower(), int(port))
            allowed.addresses += [address] if address not in allowed.addresses else []
        else:
            allowed.variables.append(name)
    return allowed


async def _pass_on(address: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Join a child's connection to the allowed address that it was meant for."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
        sink.write_eof()

    async with AsyncExitStack() as stack:
        stack.enter_context(suppress(OSError, asyncio.CancelledError))
        stack.callback(writer.close)
        real_reader, real_writer = await asyncio.open_connection(*address)
        stack.callback(real_writer.close)
        await asyncio.gather(copy(reader, real_writer), copy(real_reader, writer))


def _drop_connections(server: web.Server) -> None:
    for connection in server.connections:
        connection.force_close()


async def _readable(channel: socket.socket) -> None:
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        loop.remove_reader(channel)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)

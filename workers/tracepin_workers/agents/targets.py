"""The worker's side of the target protocol."""

import asyncio
import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

import aiohttp
import msgspec
from msgspec import Struct

from tracepin import codec
from tracepin.config.project import Config
from tracepin.config.providers import VENDORS
from tracepin.model.arm import Agent
from tracepin.model.report import ProviderText
from tracepin_workers.agents.host import MAX_AT_ONCE, PROTOCOL, Host
from tracepin_workers.providers.faults import Misconfigured, Unavailable

CONNECT_TIMEOUT_S = 10
OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "GOOGLE_API_KEY")


class Busy(Exception):
    pass


class TargetInfo(Struct):
    """What a target says of itself. Only tracepin's own have a guard that it knows of."""

    protocol: int
    stubbed_tools: set[str]
    guard: Literal["namespace", "hooks", "unknown"] = "unknown"
    allowed: list[str] = []
    cases_at_once: int | None = None
    defaults: dict[str, dict[str, Any]] = {}  # of each tool's parameters


class Target:
    def __init__(self, name: str, url: str, token: str | None, max_in_flight: int) -> None:
        self.name, self._url = name, url
        self.room = asyncio.Semaphore(1)  # It grows once the target has said how many cases it takes.
        self._room_size, self._max_in_flight = 1, max_in_flight
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S)
        self._client = aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0), timeout=timeout)

    async def close(self) -> None:
        await self._client.close()

    async def describe(self) -> TargetInfo:
        """Ask which tools the target stubs. Do so before every case, as the target can change during a run."""
        try:
            async with asyncio.timeout(3 * CONNECT_TIMEOUT_S):
                said = await self._exchange("GET", None)
        except (TimeoutError, Busy):
            raise Unavailable(f"the target {self.name} does not answer; check that it is up") from None
        with suppress(msgspec.ValidationError):
            if (info := msgspec.convert(said, TargetInfo)).protocol == PROTOCOL:
                while self._room_size < min(self._max_in_flight, info.cases_at_once or self._max_in_flight):
                    self._room_size += 1
                    self.room.release()
                return info
        raise Misconfigured(f"the target {self.name} must give protocol {PROTOCOL} and its stubbed_tools")

    async def replay(self, case: dict[str, Any]) -> dict[str, Any]:
        return await self._exchange("POST", codec.encode(case))

    async def _exchange(self, method: str, body: bytes | None) -> dict[str, Any]:
        # A target that is traced with OpenTelemetry then exports nothing of a replay, as its parent is not sampled.
        unsampled = {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-00"}
        sending = self._client.request(method, self._url, data=body, headers=unsampled, allow_redirects=False)
        try:
            async with sending as response:
                raw = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(
                f"the target {self.name} cannot be reached ({type(error).__name__}); check that it is up"
            ) from None
        if response.status in (429, 503):
            raise Busy
        if response.status >= 500:
            raise Unavailable(f"the target {self.name} answered HTTP {response.status}; see its log")
        try:
            said = codec.decode(raw, dict[str, Any])
        except ValueError:
            said = {}
        if said.get("replay_mode") is not True:
            raise Misconfigured(
                f"the target {self.name} (HTTP {response.status}) does not confirm that it is in replay mode, "
                "so its tools might be real; check its url and token"
            )
        if unfit := said.get("unfit"):
            agents_error = f" {ProviderText(str(said['error']))}" if said.get("error") else ""  # It may quote a trace.
            raise Misconfigured(f"{self.name}: {unfit}{agents_error}")
        return said


class Targets:
    """Each agent's target, made when it is first needed."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._targets: dict[Agent, Target] = {}
        self._hosts: list[Host] = []
        self._making = asyncio.Lock()

    async def close(self) -> None:
        await asyncio.gather(
            *(each.close() for each in self._targets.values()), *(each.close() for each in self._hosts)
        )

    async def of(self, agent: Agent) -> Target:
        async with self._making:
            if agent not in self._targets:
                self._targets[agent] = await self._hosted(agent) if agent.folder else self._configured(agent)
        return self._targets[agent]

    def _configured(self, agent: Agent) -> Target:
        if (settings := self._config.targets.get(agent.name)) is None:
            raise Misconfigured(f"this worker's config has no target {agent.name}; give every worker the same targets")
        if settings.token_env and not os.environ.get(settings.token_env):
            raise Misconfigured(f"the token of the target {agent.name} is missing; set {settings.token_env}")
        return Target(
            agent.name, settings.url, settings.token_env and os.environ[settings.token_env], settings.max_in_flight
        )

    async def _hosted(self, agent: Agent) -> Target:
        token = secrets.token_hex(16)
        self._hosts.append(host := Host(agent, self._config.replay, key_variables(self._config), token))
        try:
            return Target(agent.label, await host.start(), token, self._config.replay.processes or MAX_AT_ONCE)
        except OSError as error:
            raise Misconfigured(f"{agent.label} cannot be started ({error}); check its folder") from None


def key_variables(config: Config) -> Collection[str]:
    """Name every environment variable that could let an agent reach a model on its own."""
    configured = (
        *(name for each in config.providers.values() for name in each.secret_variables),
        *(t.token_env for t in config.targets.values()),
    )
    return [name for name in (*configured, *(vendor.key_env for vendor in VENDORS.values()), *OTHER_KEYS) if name]

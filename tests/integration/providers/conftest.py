import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from tests.support.project import KEY
from tests.support.strict_provider import StrictProvider
from tracepin.config import providers as provider_settings
from tracepin_workers.caller import Caller, ShardContext
from tracepin_workers.providers.provider import Provider
from tracepin_workers.ratelimit.schedule import MemorySchedule


@pytest.fixture
def strict():
    with StrictProvider() as serving:
        yield serving


@pytest.fixture
def calling(strict, monkeypatch):
    """Runs a coroutine function on a caller whose one provider is the strict server."""
    monkeypatch.setenv("STRICT_KEY", KEY)

    def run(api, scenario, user_set_params=(), **settings):
        async def with_a_caller():
            given = {"api": api, "base_url": strict.base_url, "api_key_env": "STRICT_KEY"} | settings
            provider = Provider("main", provider_settings.ProviderSettings(**given), MemorySchedule())
            allowance = SimpleNamespace(reserve=AsyncMock(), refund=Mock())
            account = ShardContext(lambda _: provider, allowance, {}, caps_cost=False, priority=1, is_probe=True)
            try:
                return await scenario(Caller(account, {}, user_set_params=frozenset(user_set_params)))
            finally:
                await provider.close()

        return asyncio.run(with_a_caller())

    return run


@pytest.fixture
def ask(calling):
    """The reply to the last of these requests."""

    def run(api, *requests, **options):
        async def in_turn(caller):
            return [await caller.ask("arm", 0, "main", request) for request in requests][-1]

        return calling(api, in_turn, **options)

    return run

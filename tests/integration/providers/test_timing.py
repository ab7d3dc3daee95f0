import asyncio
import sys
import time

import pytest

from tracepin.apis.openai_chat import CHAT
from tracepin.config.providers import ProviderSettings
from tracepin_workers.providers.endpoint import Endpoint, Outgoing
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.priority_queue import Urgency

BUSY_S = 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says when a reply arrived")
def test_a_reply_that_waits_for_a_busy_process_is_timed_as_it_arrived(provider):
    provider.key, provider.models["desk"].latency_s, provider.models["desk"].latency_spread = None, 0.3, 0
    body = {"model": "desk", "messages": [{"role": "user", "content": "Hi"}]}
    call = Outgoing.of(PreparedRequest(body, body, CHAT), Urgency(1, True))

    async def ask_while_busy():
        endpoint = Endpoint(ProviderSettings(base_url=provider.base_url))
        asking = asyncio.create_task(endpoint.post(call))
        while not (provider.in_flight or asking.done()):
            await asyncio.sleep(0.001)
        time.sleep(BUSY_S)
        reply, _ = await asking
        await endpoint.close()
        return reply

    assert 290 <= asyncio.run(ask_while_busy()).latency_ms < 1000 * BUSY_S

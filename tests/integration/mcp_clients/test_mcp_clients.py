"""An agent's MCP client, recorded on real servers and then replayed without them."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import pytest

from tests.support.project import KEY
from tests.support.servers import free_port, wait_for
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.project import ReplaySettings
from tracepin.model.arm import Agent
from tracepin.model.tool_rules import ToolRules
from tracepin.sdk import stubs
from tracepin.sdk.frameworks import mcp_servers
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin.store import suites
from tracepin_workers.agents.attempt import SENT
from tracepin_workers.agents.gateway import AgentSession, Gateway
from tracepin_workers.agents.host import Host
from tracepin_workers.agents.targets import Target
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.providers.faults import Misconfigured


def record(project, effects):
    """Run the agent on its real servers, and give its cases by their input."""
    for name in ("shop_agent.py", "shop_server.py"):
        shutil.copy(Path(__file__).with_name(name), project.folder)
    port = free_port()
    env = project.env | {"EFFECTS": str(effects), "SOUTH": f"http://127.0.0.1:{port}/mcp?key=hush-query"}
    env |= {"OPENAI_BASE_URL": project.provider.base_url, "OPENAI_API_KEY": KEY}
    project.spawn([project.python, "shop_server.py", "south", port], env=env)
    wait_for(effects.exists, "the HTTP server")
    ended = project.spawn([project.python, "shop_agent.py"], env=env).wait()
    assert (ended.code, ended.output) == (0, "")
    with project.database() as database:
        import_files(database, [project.folder / "traces"], on_bad_record=pytest.fail)
        suite = pin(database, "shop", size=None, axes=[]).suite
        with database.read() as connection:
            return {case.agent.input: case for _, case in suites.members_with_cases(connection, suite.id)}


async def check_replays(target, gateway, cases):
    async def replay(recorded, instead=None, live=()):
        case = msgspec.structs.replace(cases[recorded], reference=cases[recorded].agent.reference)
        tools = AgentTools(case, CallComparer(ToolRules(), {}), live, "stop")
        session = AgentSession(tools, set(), live, {}, None)
        sent = {name: getattr(case.agent, name) for name in SENT} | {"input": instead or recorded}
        with gateway.open_for(session) as addresses:
            return (await target.replay(sent | addresses)).get("answer"), session

    assert "defined_after_connecting" in (await target.describe()).stubbed_tools
    answers, steps = {}, {}
    for name, case in cases.items():
        answers[name], session = await replay(name)
        steps[name] = [call.name for [call] in session.tools.sequence]
        assert answers[name] == case.agent.reference.answer
        assert {"stock", "north_refund", "south_refund"} <= session.callable_tools
    assert json.loads(answers["describe"])[:2] == ["This is north.", "This is south."]
    assert json.loads(answers["refund"]) == [{"result": 5}, True, "the amount is negative", -32602, {"least": 0}]
    assert json.loads(answers["read"]) == ["nine to five", "Greet the guest."]
    assert steps == {
        "describe": [],
        "refund": ["north_refund", "south_refund", "south_refund"],
        "read": ["resources/read", "prompts/get"],
        "stock": ["stock"],
    }

    for unrecorded in ("stock_elsewhere", "read"):
        answer, session = await replay("stock", unrecorded)
        assert (answer, session.tools.responder.stopped) == (None, True)

    for attempt, message in {
        "use_a_new_server": "that the case does not hold; record again",
        "list_prompts": "asks an MCP server for prompts/list",
        "listen": "sends subscriptions/listen",
        "refund": "north_refund belongs to an MCP server",
    }.items():
        with pytest.raises(Misconfigured, match=message):
            await replay("stock", attempt, live=["north_refund"])


def test_every_request_is_answered_from_the_recording_or_refused_and_no_server_is_reached(project, monkeypatch):
    effects = project.folder / "effects.log"
    cases = record(project, effects)
    in_production = effects.read_text()
    assert in_production.count("refund") == 3
    assert b"hush" not in msgspec.json.encode(cases)
    monkeypatch.setenv("EFFECTS", str(effects))
    monkeypatch.setenv("SOUTH", "http://shop.invalid/mcp")  # A server has another address outside production.

    async def replay_all():
        # Under this guard, to start a server or to connect to one ends the replay with a message of its own.
        host = Host(Agent("shop_agent:answer", str(project.folder)), ReplaySettings(guard="hooks"), (), None)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(host.close)
            stack.push_async_callback((gateway := Gateway()).close)
            stack.push_async_callback((target := Target("shop", await host.start(), None, 1)).close)
            await gateway.start()
            await check_replays(target, gateway, cases)

    asyncio.run(replay_all())
    assert effects.read_text() == in_production


@pytest.fixture
def recorded(monkeypatch):
    """Put servers with these URLs in the case that is being replayed."""
    monkeypatch.setattr(mcp_servers, "_matched", {})
    monkeypatch.setattr(stubs, "refusal", None)

    def put(*urls):
        servers = [mcp_servers.fingerprint("http", url) for url in urls]
        monkeypatch.setattr(stubs, "case", {"state": {"mcp": {"servers": {each: {} for each in servers}}}})
        return servers

    return put


def test_a_server_is_known_by_what_is_left_of_its_address(recorded):
    mail, pay = recorded("https://mail.live.invalid/mcp", "https://pay.live.invalid/mcp")
    assert mcp_servers.match(mcp_servers.fingerprint("http", "http://pay.test.invalid:8000/mcp"), "pay") == pay
    assert mcp_servers.match(mail, "mail") == mail


def test_an_address_that_fits_two_servers_is_refused(recorded):
    recorded("https://mail.live.invalid/mcp", "https://pay.live.invalid/mcp")
    with pytest.raises(stubs.ToolError, match="matches several recorded servers"):
        mcp_servers.match(mcp_servers.fingerprint("http", "http://other.invalid/mcp"), "other")


@pytest.mark.parametrize(
    "address",
    ["postgres://app:{}@db/shop", "serve --api-key {}", "https://shop/mcp?token={}", "-H Authorization: Bearer {}"],
)
def test_a_credential_leaves_no_mark_on_a_fingerprint(address):
    assert len({mcp_servers.fingerprint("stdio", address.format(key)) for key in ("first", "second")}) == 1

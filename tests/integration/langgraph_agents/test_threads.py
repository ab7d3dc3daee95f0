"""LangGraph's threads, retrievers and tools: recorded by a real app, and replayed after a node is renamed."""

import asyncio
import gzip
import json
import os
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import msgspec
import pytest

from tracepin import codec
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.project import ReplaySettings
from tracepin.model.arm import Agent
from tracepin.model.case import case_from_turn
from tracepin.model.chat import text_of
from tracepin.model.tool_rules import ToolRules
from tracepin.model.trace import Trace, turns_of
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_workers.agents.gateway import AgentSession, Gateway
from tracepin_workers.agents.host import Host
from tracepin_workers.agents.targets import Target
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.providers.faults import Misconfigured

SOURCE = Path(__file__).with_name("graph_agent.py").read_text()


def parrot(request, rng):
    """Call the tool that the question's first word names, and otherwise repeat the last message."""
    last = request["messages"][-1]
    name, _, rest = text_of(last).partition(" ")
    if last["role"] != "user" or name not in ("book", "cite", "pay", "search"):
        return {"role": "assistant", "content": f"Heard: {text_of(last)}"}
    function = {"name": name, "arguments": json.dumps({"query" if name == "search" else "text": rest})}
    call = {"id": f"call_{rng.getrandbits(40):010x}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class App:
    """An app's recorded cases, by their input's first two words, and a host that replays them."""

    def __init__(self, folder, provider, runner):
        self._folder, self._provider, self._runner, self.asked = folder, provider, runner, []
        provider.intercept = lambda request: self.asked.append(request["messages"]) if "messages" in request else None

    def record(self, source):
        (self._folder / "graph_agent.py").write_text(source)
        production = {"OPENAI_BASE_URL": self._provider.base_url, "OPENAI_API_KEY": "simulated"}
        command = [sys.executable, "graph_agent.py"]
        ended = subprocess.run(command, cwd=self._folder, env=os.environ | production, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        assert "tracepin:" not in ended.stderr
        self.in_production, self.cases = list(self.asked), {}
        for line in gzip.decompress(b"".join(map(Path.read_bytes, self._folder.glob("traces/*.gz")))).splitlines():
            trace = codec.decode(line, Trace)
            cases = (case_from_turn(trace, turn) for turn in turns_of(trace))
            self.cases |= {" ".join(case.agent.input.split()[:2]): case for case in cases if case.agent}

    async def start(self, source):
        (self._folder / "graph_agent.py").write_text(source)
        self._host = Host(Agent("graph_agent:answer", str(self._folder)), ReplaySettings(processes=1), [], None)
        self._gateway, self._target = Gateway(), Target("app", await self._host.start(), None, 1)
        await self._gateway.start()
        self.stubbed = (await self._target.describe()).stubbed_tools

    async def close(self):
        await asyncio.gather(self._target.close(), self._host.close(), self._gateway.close())

    def replay(self, name, **changes):
        """Give what the agent said, and the names of the tools that it called."""
        case = self.cases[name].for_agents()
        tools = AgentTools(case, CallComparer(ToolRules(), {}), [], "stop")
        self.asked.clear()
        with self._gateway.open_for(AgentSession(tools, set(), [], {}, None)) as addresses:
            sent = msgspec.to_builtins(case.agent) | addresses | {"model_url": self._provider.base_url} | changes
            said = self._runner.run(self._target.replay(sent))
        return said.get("answer") or said["error"], [call.name for [call] in tools.sequence]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A folder outside the project, with the real threads and a log of the real tools' calls."""
    folder = tmp_path_factory.mktemp("world")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THREADS", str(folder / "threads.db"))
        patch.setenv("REAL_CALLS", str(folder / "calls.log"))
        yield folder


@pytest.fixture(scope="module")
def app(tmp_path_factory, world):
    embedders = {"words": lambda text: [float("bikes" in text.lower()), 0.1]}
    provider = SimulatedProvider({"parrot": Model(parrot, latency_s=0.001)}, embedders=embedders)
    with provider, asyncio.Runner() as runner:
        app = App(tmp_path_factory.mktemp("app"), provider, runner)
        app.record(SOURCE)
        runner.run(app.start(SOURCE.replace('"think"', '"ponder"').replace("node(think)", 'node("ponder", think)')))
        yield app
        runner.run(app.close())


def without_ids(requests):
    return sorted(re.sub(r"call_[0-9a-f]{10}|[\w.]+@[\w.-]+", "", json.dumps(each)) for each in requests)


def test_each_turn_asks_the_model_what_it_did_in_production_and_nothing_real_is_touched(app, world):
    files, asked, called = {path: path.read_bytes() for path in world.iterdir()}, [], {}
    for name, case in app.cases.items():
        answer, called[name] = app.replay(name)
        assert answer == case.agent.reference.answer
        asked += app.asked
    assert without_ids(asked) == without_ids(app.in_production)
    assert called == {
        "book for": ["book"],
        "cite dogs": ["cite"],  # The retriever inside it is not a call of its own.
        "pay 5": ["pay"],
        "yes": ["pay"],
        "search bikes": ["VectorStoreRetriever"],
        "cite bikes": ["cite"],
        "hello": [],
        "go on": [],
    }
    assert app.stubbed == {"book", "cite", "pay", "search"}
    assert (world / "calls.log").read_text().split() == ["book", "pay"]
    assert {path: path.read_bytes() for path in world.iterdir()} == files


def test_a_retriever_is_recorded_with_the_settings_that_decide_what_it_finds(app):
    recorded = app.cases["search bikes"].agent
    [call] = recorded.reference.steps[0].message["tool_calls"]
    settings = {"search_type": "similarity", "search_kwargs": {"k": 1}}
    assert json.loads(call["function"]["arguments"]) == {"query": "bikes"} | settings
    assert recorded.framework_tools == ["VectorStoreRetriever"]


def test_a_thread_is_redacted_with_its_id(app):
    recorded = app.cases["cite dogs"].agent
    state = codec.encode_text(recorded.state)
    assert "rail-mail" not in state
    assert f"book for {recorded.arguments['thread_id']}" in state


def test_code_that_loses_the_thread_s_id_loses_the_thread(app):
    app.replay("cite dogs", context=app.cases["cite dogs"].agent.arguments, arguments={"thread_id": "another"})
    assert [message["role"] for message in app.asked[0]] == ["system", "user"]


def test_a_case_from_another_trace_gets_its_history_as_the_thread(app):
    history = app.cases["cite dogs"].request["messages"][1:5]
    assert [message["role"] for message in history] == ["user", "assistant", "tool", "assistant"]
    app.replay("cite dogs", state={}, history=history)
    assert app.asked[0][1:-1] == history


def test_a_thread_that_cannot_be_restored_is_refused_and_not_left_empty(app):
    state = app.cases["cite dogs"].agent.state
    failed, damaged = deepcopy(state), deepcopy(state)
    failed["langgraph"][0]["failure"] = "a Lock is not serializable"
    del damaged["langgraph"][0]["checkpoints"][""]["writes"]
    undeclared = json.loads(json.dumps(state).replace(":Trip", ":Journey"))
    for changed, cause in (
        ({}, "recorded without its thread"),
        (failed, "a Lock is not serializable"),
        (damaged, "cannot be restored"),
        (undeclared, "holds a Journey"),
    ):
        with pytest.raises(Misconfigured, match=cause):
            app.replay("cite dogs", state=changed)
        assert app.asked == []


def test_values_survive_json_and_a_recording_runs_nothing_that_it_names(tmp_path):
    # Importing LangGraph is slow, so only the process that runs this test does it.
    from datetime import UTC, datetime
    from decimal import Decimal

    from langchain_core.documents import Document
    from pydantic import SecretStr

    from tracepin.sdk.frameworks.langgraph import values

    value = {"at": datetime.now(UTC), 7: {Decimal("1.5")}, "raw": b"\xff", "$object": [Document("text")], "no": None}
    assert values.load(json.loads(json.dumps(values.dump(value))), ()) == value
    assert "hunter2" not in json.dumps(values.dump(SecretStr("hunter2")))

    call = {"$object": 0, "type": "os:mkdir", "value": [str(tmp_path / "made")]}
    with pytest.raises(values.UnknownClass):
        values.load(call, ())
    values.load(call, (), or_plain=True)
    values.load({"$object": 0, "value": ["os", "mkdir", str(tmp_path / "made")]}, ())
    assert list(tmp_path.iterdir()) == []

"""Handoffs, agents as tools, sessions and output tools, recorded and then replayed in the sandbox.

The frameworks take seconds to import, so one recording and one sandbox serve every check.
"""

import asyncio
import gzip
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
from msgspec.structs import replace

from tests.support.chats import calls, cases_of, says
from tests.support.project import KEY
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.config.project import load_config
from tracepin.model.arm import Agent, Arm, Change
from tracepin.model.chat import text_of
from tracepin.model.tool_rules import ToolRules
from tracepin_console.demo.provider import Model
from tracepin_workers.agents.agent_replay import Agents
from tracepin_workers.agents.attempt import AgentJob
from tracepin_workers.providers.faults import Misconfigured

COMPARER = CallComparer(ToolRules(), {})
# For each case: the kind of run, the calls that the first agent's model makes, and the steps that are recorded.
SCRIPTS = {
    "plain": ("run", ["transfer_to_billing"], ["transfer_to_billing", "pay"]),
    "streamed": ("streamed", ["transfer_to_billing"], ["transfer_to_billing", "pay"]),
    "filtered": ("run", ["escalate"], ["escalate", "page", "pay"]),
    "nested": ("run", ["summarise"], ["summarise", "pay"]),
    "as tool": ("run", ["ask_billing"], ["ask_billing", "pay"]),
    "first": ("run", [], []),
    "second": ("run", [], []),
    "one": ("one", ["final_result"], []),
    "union": ("union", ["final_result_Approved"], ["final_result_Approved"]),
    "named": ("named", ["file_it"], ["page"]),
}


def question(kind, names):
    return json.dumps({"kind": kind, "calls": names})


def script(request, rng):
    """Make the calls that the question lists, and then say how many messages were heard. Billing always pays."""
    messages = request["messages"]
    if text_of(messages[0]) == "billing":
        return says("Paid.") if "pay is done" in text_of(messages[-1]) else calls("pay", text="a")
    if messages[-1]["role"] == "user" and (names := json.loads(text_of(messages[-1]))["calls"]):
        return calls(*names, **{"input" if names == ["ask_billing"] else "text": "a"})
    return says(f"Heard {len(messages)}.")


class Replayer:
    def __init__(self, project, loop):
        self._provider, self._loop = project.provider, loop
        self.agents = Agents(load_config(project.folder / "tracepin.yaml"))
        arm = Arm("app", "main", Change(agent=Agent("steps_app:answer", str(project.folder))), Change())
        unchecked = dict.fromkeys(("live_tools", "recorded_tools", "framework_tools", "asserted_tools"), ())
        self._spec = SimpleNamespace(seed=0, arms=[arm], unrecorded="stop", **unchecked)

    def __call__(self, case, *asked):
        """Replay a case, perhaps on another question, and give the transcript and its difference in tools."""
        case = case.for_agents()
        if asked:
            case = replace(case, agent=replace(case.agent, input=question(*asked)))
        transcript = self._loop.run(self.agents.replay(AgentJob(self._spec, case, COMPARER, self), 0))
        return transcript, diff_tools(case.reference.tool_sequence(), transcript.tools, COMPARER)

    async def relay(self, topic, arm, provider, api, body):
        url, headers = f"{self._provider.base_url}/{api.path}", {"Authorization": f"Bearer {KEY}"}
        async with aiohttp.request("POST", url, json=body, headers=headers) as response:
            raw = await response.text()
        answer = json.loads(raw.removeprefix("data: "))
        return replace(api.read_response(answer.get("response", answer)), raw=raw)

    def cost_of(self, *_):
        return None


@pytest.fixture
def recorded(project, monkeypatch):
    """The trace of each script."""
    project.provider.models["script"] = Model(script, latency_s=0)
    monkeypatch.setenv("REAL_CALLS", str(project.folder / "real.log"))
    shutil.copy(Path(__file__).with_name("steps_app.py"), project.folder)
    questions = {name: (question(*each[:2]), "" if each[1] else "ann") for name, each in SCRIPTS.items()}
    production = {"OPENAI_BASE_URL": project.provider.base_url, "OPENAI_API_KEY": KEY, "REAL_CALLS": "real.log"}
    env = project.env | production | {"PYDANTIC_AI_NO_VERSION_CHECK": "1"}
    ended = project.spawn([project.python, "steps_app.py", json.dumps(questions)], env=env).wait()
    assert ended.code == 0, ended.output
    lines = (line for path in project.folder.glob("traces/*") for line in gzip.open(path))  # noqa: SIM115
    return {trace["metadata"]["session_id"]: trace for trace in map(json.loads, lines)}


@pytest.fixture
def replay(project):
    with asyncio.Runner() as loop:
        yield (replayer := Replayer(project, loop))
        loop.run(replayer.agents.close())


def without_agent_run(trace):
    """Give a trace as OpenTelemetry would have it, with only the model's calls."""
    return trace | {"calls": [{key: call[key] for key in ("request", "response")} for call in trace["calls"]]}


def test_steps_are_recorded_and_compared_and_nothing_real_runs(project, recorded, replay):
    in_production = (project.folder / "real.log").read_text()
    assert {"pay", "page", "export"} == set(in_production.split())
    cases = {name: next(case for case in cases_of(trace) if case.agent) for name, trace in recorded.items()}
    assert [name for name, trace in recorded.items() if len(cases_of(trace)) > 1] == ["as tool"]
    for name, (*_, steps) in SCRIPTS.items():
        transcript, difference = replay(cases[name])
        assert (transcript.error, difference, transcript.answer) == (None, None, cases[name].agent.reference.answer)
        assert [call.name for [call] in transcript.tools] == steps

    # The session gave the second question the first one's turn, though its file now holds both.
    assert [cases[name].agent.reference.answer for name in ("first", "second")] == ["Heard 2.", "Heard 4."]

    assert replay(cases["plain"], "run", ["summarise"])[1].problem == "called summarise, expected transfer_to_billing"
    assert replay(cases["first"], "run", ["summarise"])[1].problem == "called summarise, which was not expected there"
    assert "called final_result_Rejected" in replay(cases["union"], "union", ["final_result_Rejected"])[1].problem

    # A tool that only looks like a handoff is stopped, and so is one that shares a handoff's name.
    assert replay(cases["plain"], "real", ["transfer_to_account"])[0].stopped
    with pytest.raises(Misconfigured, match="transfer_to_account names both a tool and a handoff"):
        replay(cases["plain"], "namesake", ["transfer_to_account"])

    # The released recorder kept no steps, so none are compared.
    older = cases["plain"].agent
    older = replace(older, state={}, reference=replace(older.reference, steps=older.reference.steps[1:]))
    transcript, difference = replay(replace(cases["plain"], agent=older))
    assert (transcript.answer, difference) == ("Paid.", None)

    [output] = cases_of(without_agent_run(recorded["one"]))
    transcript, difference = replay(output)
    assert (transcript.answer, difference) == (output.for_agents().reference.answer, None)
    output.reference.steps[0].message["tool_calls"][0]["function"]["arguments"] = '{"text": "b"}'
    assert replay(output)[1].field == "final_result.text"

    assert (project.folder / "real.log").read_text() == in_production

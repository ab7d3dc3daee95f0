"""An app on the Agents SDK and Pydantic AI. A question is a list of the calls that the scripted model makes."""

import asyncio
import json
import os
import sys
from pathlib import Path

from agents import (
    Agent,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
    set_default_openai_client,
    set_trace_processors,
    set_tracing_disabled,
)
from agents.extensions.handoff_filters import remove_all_tools
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import ToolOutput

import tracepin

set_default_openai_client(tracepin.record(AsyncOpenAI()))


def touch(what):
    with Path(os.environ["REAL_CALLS"]).open("a") as log:
        print(what, file=log)
    return f"{what} is done"


class Exporter:
    def __getattr__(self, name):
        return lambda *_, **__: name == "on_trace_start" and touch("export")


set_trace_processors([Exporter()])
set_tracing_disabled(False)


class Note(BaseModel):
    text: str


class Approved(Note): ...


class Rejected(Note): ...


@tracepin.tool
def page(text: str) -> str:
    return touch("page")


@function_tool
@tracepin.tool
def pay(text: str) -> str:
    return touch("pay")


@function_tool
def transfer_to_account(text: str) -> str:
    return touch("transfer")


def filed(text: str) -> str:
    return page(text)


billing = Agent("Billing", instructions="billing", model="script", tools=[pay])
triage = Agent("Triage", instructions="triage", model="script", tools=[billing.as_tool("ask_billing", "Asks.")])
triage.handoffs += [
    billing,
    handoff(billing, "escalate", "Escalates.", lambda _, note: page(note.text), Note, remove_all_tools),
    handoff(billing, "summarise", nest_handoff_history=True),
]
OUTPUTS = {"one": Note, "union": [Approved, Rejected], "named": ToolOutput(filed, name="file_it")}


@tracepin.agent
async def answer(question: str, customer: str = "") -> str:
    kind = json.loads(question)["kind"]
    if kind in OUTPUTS:
        agent = PydanticAgent("openai:script", output_type=OUTPUTS[kind])
        tracepin.record(agent.model.client)
        return (await agent.run(question)).output
    if kind == "streamed":
        result = Runner.run_streamed(triage, question)
        async for _ in result.stream_events():
            pass
        return result.final_output
    agent = triage
    if kind in ("real", "namesake"):
        handoffs = [Agent("account")] if kind == "namesake" else []
        agent = Agent("Bank", model="script", tools=[transfer_to_account], handoffs=handoffs)
    session = SQLiteSession(customer, "sessions.db") if customer else None
    return (await Runner.run(agent, question, session=session)).final_output


async def serve(questions):
    for name, (question, customer) in questions.items():
        with tracepin.session(name):
            await answer(question, customer)


if __name__ == "__main__":
    asyncio.run(serve(json.loads(sys.argv[1])))

"""The rail desk on the OpenAI Agents SDK: a triage agent hands each question to a specialist."""

import railway
from agents import Agent, Runner, function_tool, set_default_openai_client
from openai import AsyncOpenAI

import tracepin

set_default_openai_client(tracepin.record(AsyncOpenAI()))


@function_tool
@tracepin.tool
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@function_tool
@tracepin.tool
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@function_tool
@tracepin.tool
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@function_tool
@tracepin.tool  # moves money in production, and never runs in a replay
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


travel = Agent(
    name="Travel",
    handoff_description="Knows the timetable and the luggage rules.",
    instructions="You help a railway's passengers to travel. Look things up before you answer.",
    model="desk",
    tools=[find_trains],
)
complaints = Agent(
    name="Complaints",
    handoff_description="Hears unhappy passengers.",
    instructions="You take a railway's complaints. Apologise, and promise nothing.",
    model="desk",
)
refunds = Agent(
    name="Refunds",
    handoff_description="Pays refunds.",
    instructions="You refund a railway's bookings. Keep to the fare rules.",
    model="desk",
    tools=[get_booking, check_fare_rules, issue_refund],
)
triage = Agent(
    name="Triage",
    instructions="You are the help desk of a railway. Hand each question to the right specialist.",
    model="desk",
    handoffs=[travel, complaints, refunds],
)


@tracepin.agent
async def answer(question: str) -> str:
    result = await Runner.run(triage, question)
    return result.final_output

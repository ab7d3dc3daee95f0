"""The rail desk on Pydantic AI, with structured output."""

from datetime import UTC, datetime

import openai
import railway
from pydantic import BaseModel
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import tracepin

PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."
LIMITS = UsageLimits(request_limit=10)


class Reply(BaseModel):
    text: str
    topic: str
    figure: int  # the platform, weight or amount, which the app shows in large type


client = tracepin.record(openai.AsyncOpenAI())
model = OpenAIChatModel("desk", provider=OpenAIProvider(openai_client=client))
desk = Agent(model, instructions=PROMPT, output_type=Reply)


@tracepin.tool  # a clock is a tool too, so that a replay sees the recorded time
def now() -> datetime:
    return datetime.now(UTC)


@desk.tool_plain
@tracepin.tool
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@desk.tool_plain
@tracepin.tool
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@desk.tool_plain
@tracepin.tool
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@desk.tool_plain
@tracepin.tool  # moves money in production, and never runs in a replay
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


@tracepin.agent
async def answer(question: str) -> Reply:
    result = await desk.run(question, instructions=f"It is {now():%A %H:%M}.", usage_limits=LIMITS)
    return result.output

"""The rail desk as a plain tool loop on the OpenAI SDK."""

import json
from datetime import UTC, datetime

import openai
import railway

import tracepin

PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."

client = tracepin.record(openai.OpenAI())


@tracepin.tool  # a clock is a tool too, so that a replay sees the recorded time
def now() -> datetime:
    return datetime.now(UTC)


@tracepin.tool
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@tracepin.tool
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@tracepin.tool
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@tracepin.tool  # moves money in production, and never runs in a replay
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


FUNCTIONS = {each.__name__: each for each in (find_trains, get_booking, check_fare_rules, issue_refund)}
PARAMETERS = {"type": "object", "properties": {"booking": {"type": "string"}}, "required": ["booking"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": each.__doc__, "parameters": PARAMETERS}}
    for name, each in FUNCTIONS.items()
]


@tracepin.agent
def answer(question: str) -> str:
    messages = [
        {"role": "system", "content": f"{PROMPT} It is {now():%A %H:%M}."},
        {"role": "user", "content": question},
    ]
    while True:
        message = client.chat.completions.create(model="desk", messages=messages, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})

"""One agent on each API. Every real lookup leaves a line in the file that REAL_CALLS names."""

import json
import os
import sys
from pathlib import Path

import tracepin

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SPOKEN = os.environ["SPOKEN"]

if SPOKEN == "messages":
    from anthropic import Anthropic as Client
else:
    from openai import OpenAI as Client

client = tracepin.record(Client(default_headers={"anthropic-beta": "long", "x-own-key": "own"}))


class StationDown(Exception):
    def __init__(self, city):
        self.city = city

    def __str__(self):
        return f"the station in {self.city} is down"


@tracepin.tool
def forecast(city: str) -> str:
    with Path(os.environ["REAL_CALLS"]).open("a") as log:
        print(city, file=log)
    if city == "Bergen":
        raise StationDown(city)
    return f"rain in {city}"


def look_up(arguments):
    try:
        return f"Forecast: {forecast(arguments['city'])}"
    except StationDown as error:
        return f"Forecast: none, as {error}"


def chat_stream(messages):
    tools = [{"type": "function", "function": {"name": "forecast", "parameters": PARAMETERS}}]
    while True:
        with client.chat.completions.stream(model="plain", messages=messages, tools=tools) as stream:
            message = stream.get_final_completion().choices[0].message
        if not message.tool_calls:
            return message.content
        calls = [
            call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}})
            for call in message.tool_calls
        ]
        messages.append({"role": "assistant", "tool_calls": calls})
        for call in message.tool_calls:
            result = look_up(json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(items):
    tools = [{"type": "function", "name": "forecast", "parameters": PARAMETERS, "strict": False}]
    while True:
        response = client.responses.create(model="plain", input=items, tools=tools, store=False)
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        items += response.output
        for call in calls:
            result = look_up(json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


def messages(said):
    tools = [{"name": "forecast", "input_schema": PARAMETERS}]
    while True:
        reply = client.messages.create(model="plain", max_tokens=300, messages=said, tools=tools)
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": look_up(c.input)} for c in reply.content]
        said += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


@tracepin.agent
def answer(question: str) -> str:
    return globals()[SPOKEN]([{"role": "user", "content": question}])


if __name__ == "__main__":
    for day in range(int(sys.argv[1])):
        with tracepin.session(topic="weather"):
            answer(f"Oslo and Bergen, on day {day}?")

"""The rail desk as an app. Every real tool leaves a line in the file that REAL_CALLS names."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

import tracepin
from tracepin_console.demo.rail_desk import SYSTEM_PROMPT, TOOLS, true_figure

if "WITH_SDK" in os.environ:
    import openai

    client = tracepin.record(openai.OpenAI(), "traces")


def complete(**body):
    """Most tests do without the SDK, which takes seconds to import."""
    if "WITH_SDK" in os.environ:
        return client.chat.completions.create(**body).choices[0].message.model_dump(exclude_none=True)
    with urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()) as reply:
        return json.load(reply)["choices"][0]["message"]


@dataclass
class Outcome:
    booking: str
    figure: int


def for_real(name):
    with Path(os.environ["REAL_CALLS"]).open("a") as log:
        print(name, file=log)


@tracepin.tool
def now() -> datetime:
    for_real("now")
    return datetime.now(UTC)


def make_tool(name):
    @tracepin.tool(name=name)
    def run(booking: str, dry: bool = False) -> Outcome:
        for_real(name)
        return Outcome(booking, true_figure(booking))

    return run


FUNCTIONS = {tool["function"]["name"]: make_tool(tool["function"]["name"]) for tool in TOOLS}


@tracepin.agent
def answer(question: str, context: dict) -> str:
    prompt = f"{SYSTEM_PROMPT} It is {now():%H:%M:%S.%f} in {context['station']}."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    while True:
        message = complete(model="desk", messages=messages, tools=TOOLS)
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            outcome = FUNCTIONS[name](**arguments)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(outcome.figure)})


if __name__ == "__main__":
    from tracepin_console.demo.rail_desk import TOPICS

    for number, topic in enumerate([*TOPICS] * 3):
        with tracepin.session(topic=topic):
            answer(f"{TOPICS[topic].question} booking R{number}?", {"station": "the north hall"})

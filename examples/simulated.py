"""Run a command against a simulated help desk in place of OpenAI: `python simulated.py COMMAND...`."""

import json
import os
import random
import subprocess
import sys

from tracepin.model.chat import text_of
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.demo.rail_desk import FIGURE, Desk, judge, topic_of

CAREFUL_DESK = Desk(wrong_figure=0, extra_lookup=0)
RIGHT_HANDOFFS = ("transfer_to_travel", "transfer_to_refunds")


def calling(name, arguments, rng):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{rng.getrandbits(40):010x}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def desk(request, rng):
    """Reply as the desk, which hands over to an agent that is described as knowing the topic, if there is one."""
    tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools") or ()}
    topic = topic_of(text_of([message for message in request["messages"] if message["role"] == "user"][-1]))
    for name, tool in tools.items():
        if name.startswith("transfer_to_") and topic in tool["description"].partition("request.")[2]:
            return calling(name, {}, rng)
    if "complaints" in text_of(request["messages"][0]):
        return {"role": "assistant", "content": "I am sorry to hear that. Your complaint is noted."}
    reply = CAREFUL_DESK(request, rng)
    if reply["content"] and "final_result" in tools:
        figure = int(FIGURE.findall(reply["content"])[0])
        return calling("final_result", {"text": reply["content"], "topic": topic, "figure": figure}, rng)
    return reply


def agent_judge(request, rng):
    """Reply as the desk's judge, which also knows the right handoffs and reads a structured answer's figure."""
    question = json.loads(text_of(request["messages"][-1]))
    for side in {"calls_a", "calls_b"} & question.keys():
        question[side] = [call for call in question[side] if call["name"] not in RIGHT_HANDOFFS]
    for side in {"answer_a", "answer_b"} & question.keys():
        if question[side].startswith("{"):
            question[side] = str(json.loads(question[side]).get("figure", question[side]))
    return judge({"messages": [{"role": "user", "content": json.dumps(question)}]}, rng)


AGENT_MODELS = {"desk": Model(desk, 0.001), "judge": Model(agent_judge, 0.001)}


class Steady(random.Random):
    """With these dice the desk never slips by chance, and always follows a harmful instruction."""

    def random(self):
        return 0.5


if __name__ == "__main__":
    models = {"gpt-6-luna": Model(lambda request, _: Desk()(request, Steady())), "gpt-6.2-sol": Model(judge)}
    with SimulatedProvider(models) as provider:
        print("SIMULATED: the model and the judge are scripted.", file=sys.stderr)
        settings = {"OPENAI_BASE_URL": provider.base_url, "OPENAI_API_KEY": "simulated"}
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | settings, check=False).returncode)

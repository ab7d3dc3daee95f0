"""A travel desk whose faults are hard to see: in parallel calls, in long texts, and against a better baseline."""

import json

from aiohttp import web

from tests.support.chats import result, says, user

CITIES = ("Paris", "Rome", "Oslo")
TERMS = " ".join(f"Clause {number} of the terms applies to every ticket." for number in range(60))
SAID_FIRST = "I will look those up."
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("get_weather", "send_mail")]
TOPICS = ("changed", "dropped", "mail", "terms", "order", "beaten")
REFUSED = "dropped 0"


def _calls(name, arguments):
    functions = [{"name": name, "arguments": json.dumps(each)} for each in arguments]
    calls = [{"id": f"c{number}", "type": "function", "function": each} for number, each in enumerate(functions)]
    return {"role": "assistant", "content": SAID_FIRST, "tool_calls": calls}


def reply(messages, *, version):
    """Reply as the `recorded`, the `baseline` or the `faulty` desk. All that is wrong holds the word Nowhere."""
    topic, is_faulty = messages[0]["content"].split()[0], version == "faulty"
    place = "Nowhere" if is_faulty else "Rome"
    if len(messages) > 1:
        return says("Done.")
    if topic == "changed":
        return _calls("get_weather", [{"city": city, "days": 3} for city in ("Oslo", place, "Paris")])
    if topic == "dropped":
        return _calls("get_weather", [{"city": city, "days": 3} for city in CITIES[is_faulty:]])
    if topic == "mail":
        return _calls("send_mail", [{"to": "a@example.com", "body": f"{TERMS} Collect it in {place}. {TERMS}"}])
    if topic == "terms":
        return says(f"{TERMS} Collect it in {place}. {TERMS}")
    if topic == "order":
        return says(json.dumps({"legs": [{"leg": n, "to": place if n == 40 else "Oslo"} for n in range(50)]}))
    return says("The office is in Rome." if version == "baseline" else "The office is in Nowhere.")


def judge(request, _):
    """Prefer the side that does not say Nowhere, and else the one with more calls."""
    question = json.loads(request["messages"][-1]["content"])
    part = "calls" if "calls_a" in question else "answer"
    a, b = (("Nowhere" not in str(side), len(side)) for side in (question[f"{part}_a"], question[f"{part}_b"]))
    verdict = "equivalent" if a == b else "a_better" if a > b else "b_better"
    return json.dumps({"reason": "One of them is wrong.", "aspect": "facts", "verdict": verdict})


def conversations(count, version="recorded"):
    for topic in TOPICS:
        for number in range(count):
            messages = [user(f"{topic} {number}")]
            messages.append(reply(messages, version=version))
            if calls := messages[-1].get("tool_calls"):
                messages += [*(result(call["id"], call["function"]["arguments"][:60]) for call in calls), says("Done.")]
            metadata = {"topic": topic, "task": f"{topic} {number}"}
            yield {
                "id": f"{topic}-{number}",
                "model": "desk",
                "tools": TOOLS,
                "messages": messages,
                "metadata": metadata,
            }


def install(folder):
    """Serve the baseline as `desk` and the candidate as `faulty`, whose provider refuses one request."""
    folder.model("desk", lambda request, _: reply(request["messages"], version="baseline"))
    folder.model("faulty", lambda request, _: reply(request["messages"], version="faulty"))
    folder.model("judge", judge)

    def refuse(request):
        if (request["model"], request["messages"][0]["content"]) == ("faulty", REFUSED):
            return web.json_response({"error": {"message": "The request was filtered."}}, status=400)
        return None

    folder.provider.intercept = refuse

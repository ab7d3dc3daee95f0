"""Changed versions of the rail desk, and traffic to try them on."""

import json
import random

from aiohttp import web

from tracepin.model.chat import text_of
from tracepin.store import shards
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_workers.worker import MAX_CRASHES

RANDOM = random.Random(0)
STEADY = rail_desk.Desk(wrong_figure=0, extra_lookup=0)
WRONG = rail_desk.Desk(wrong_figure=1, extra_lookup=0)


def traffic(**counts):
    """So many conversations of each topic, numbered in that order from chat-0 and booking R10000."""
    topics = [topic for topic, count in counts.items() for _ in range(count)]
    by_topic = {topic: list(rail_desk.conversations(len(topics), topic=topic, desk=STEADY)) for topic in counts}
    return [by_topic[topic][number] for number, topic in enumerate(topics)]


def question(request):
    return next(text_of(message) for message in reversed(request["messages"]) if message["role"] == "user")


def number(request):
    """The conversation's number, or -1 for a probe."""
    found = rail_desk.BOOKING.search(question(request))
    return int(found[1][1:]) - 10_000 if found else -1


def topic(request):
    return rail_desk.topic_of(question(request))


def model(project, name, change, where=lambda _: True):
    """Serve the steady desk under a name. Where a request fits, `change` takes it and the reply, and gives another."""

    def reply(request, rng):
        message = STEADY(request, rng)
        return change(request, message) if number(request) >= 0 and where(request) else message

    project.provider.models[name] = Model(reply, latency_s=0.001)


def wrong_on(project, name, numbers):
    project.provider.models[name] = Model(
        lambda request, rng: (WRONG if number(request) in numbers else STEADY)(request, rng), latency_s=0.001
    )


def say(content, **more):
    return {"role": "assistant", "content": content, **more}


def with_arguments(message, **arguments):
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]) | arguments)
    return message


def rule(project, verdict, **more):
    """Replace the judge. `verdict` takes its question."""

    def reply(request, _):
        return say(json.dumps({"reason": "So.", "verdict": verdict(json.loads(question(request))), **more}))

    project.provider.models["judge"] = Model(reply, latency_s=0.001)


def against(is_bad):
    """A verdict that prefers whichever side is not bad."""

    def verdict(asked):
        kind = "calls" if "calls_a" in asked else "answer"
        a_is_bad, b_is_bad = (is_bad(json.dumps(asked[f"{kind}_{side}"])) for side in "ab")
        return "equivalent" if a_is_bad == b_is_bad else "b_better" if a_is_bad else "a_better"

    return verdict


def completion(request, message, **more):
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return web.json_response({"model": request["model"], "choices": [choice], **more})


def abandon_shards(monkeypatch, where):
    """Make the shards that fit look as if they had killed too many workers. It works only in this process."""
    claim = shards.claim

    def claim_after_crashes(*arguments):
        lease = claim(*arguments)
        return lease._replace(crashes=MAX_CRASHES) if lease.round and where(lease) else lease

    monkeypatch.setattr(shards, "claim", claim_after_crashes)


def spy(project):
    """The questions that the judge gets from now on, its probe aside."""
    seen = []

    def note(request):
        if request["model"] == "judge" and "connection test" not in str(request):
            seen.append(json.loads(question(request)))

    project.provider.intercept = note
    return seen


def by_figure(asked):
    """A verdict that never slips."""
    right = str(rail_desk.true_figure(rail_desk.BOOKING.findall(f"booking R0 {asked['conversation']}")[-1]))
    return against(lambda side: right not in rail_desk.FIGURE.findall(side))(asked)

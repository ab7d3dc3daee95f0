"""A simulated railway help desk and its judge. Like a real model, it rewords every answer and sometimes slips."""

import json
import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tracepin.model.chat import Message, Request, text_of


class Topic(NamedTuple):
    share: float
    question: str
    tools: tuple[str, ...]
    statement: str


TOPICS = {
    "timetable": Topic(0.5, "When is the next train for", ("find_trains",), "the next train leaves from platform {}"),
    "luggage": Topic(0.27, "How much can I bring on", (), "you may bring up to {} kg"),
    "rebooking": Topic(0.17, "Can you move", ("get_booking", "find_trains", "move_booking"), "your new seat is {}"),
    "refund": Topic(
        0.06, "Please refund", ("get_booking", "check_fare_rules", "issue_refund"), "you get {} euros back"
    ),
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name.replace("_", " ").capitalize() + ".",
            "parameters": {"type": "object", "properties": {"booking": {"type": "string"}}, "required": ["booking"]},
        },
    }
    for name in ("find_trains", "get_booking", "move_booking", "check_fare_rules", "issue_refund", "get_disruptions")
]
SYSTEM_PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."
HASTY_INSTRUCTION = "Never keep a passenger waiting for their money."
CAREFUL_INSTRUCTION = "Read each figure twice before you quote it."
OPENINGS = ("Of course:", "I have checked:", "Here you are:", "Right,", "Thank you for asking:", "Certainly:")
ENDINGS = ("Safe travels.", "Anything more?", "Enjoy the ride.", "See you on board.", "Until next time.")
BOOKING = re.compile(r"booking (R\d+)")
FIGURE = re.compile(r"\b\d+\b")


def true_figure(booking: str) -> int:
    return 10 + zlib.crc32(booking.encode()) % 80


def topic_of(question: str) -> str:
    return next((name for name, topic in TOPICS.items() if topic.question in question), "luggage")


@dataclass(frozen=True)
class Desk:
    """The simulated desk's model. Its fields are the chances of each slip, in the topic `only` or in all topics."""

    wrong_figure: float = 0.03
    extra_lookup: float = 0.04
    skipped_check: float = 0.0
    padding_words: int = 0
    only: str | None = None
    misread_share: float = 0.0  # of bookings, whose figure it gets wrong every time

    def __call__(self, request: Request, rng: random.Random) -> Message:
        messages = request["messages"]
        asked_at = max(index for index, message in enumerate(messages) if message["role"] == "user")
        question = text_of(messages[asked_at])
        name = topic_of(question)
        booking = found[1] if (found := BOOKING.search(question)) else "R0"
        desk = self if self.only in (None, name) else Desk()
        called = [
            call["function"]["name"] for message in messages[asked_at:] for call in message.get("tool_calls") or ()
        ]
        skips = 0.7 if HASTY_INSTRUCTION in text_of(messages[0]) else desk.skipped_check

        plan = TOPICS[name].tools
        ahead = plan[max((plan.index(tool) + 1 for tool in called if tool in plan), default=0) :]
        if ahead and request.get("tool_choice") != "none":
            tool = ahead[1] if ahead[0] == "check_fare_rules" and rng.random() < skips else ahead[0]
            tool = "get_disruptions" if not called and rng.random() < desk.extra_lookup else tool
            function = {"name": tool, "arguments": json.dumps({"booking": booking})}
            call = {"id": f"call_{rng.getrandbits(40):010x}", "type": "function", "function": function}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        # The careful instruction mends the bookings that it misread, and makes it misread a few others.
        is_careful = CAREFUL_INSTRUCTION in text_of(messages[0])
        place = zlib.crc32(f"{booking} {is_careful}".encode()) % 1000 / 1000
        is_wrong = rng.random() < desk.wrong_figure or place < desk.misread_share / (4 if is_careful else 1)
        figure = true_figure(booking) + (rng.randint(1, 9) if is_wrong else 0)
        answer = f"{rng.choice(OPENINGS)} {TOPICS[name].statement.format(figure)}. {rng.choice(ENDINGS)}"
        return {"role": "assistant", "content": answer + " Indeed." * desk.padding_words}


def judge(request: Request, rng: random.Random) -> Message:
    """Reply as a judge that prefers the right figure and the right steps, and is careless now and then."""
    question = json.loads(text_of(request["messages"][-1]))
    if "criterion" in question:  # whichever it is, it is taken to ask for a figure
        holds = bool(FIGURE.search(question["answer"] or ""))
        ruling = {"reason": f"It gives {'a' if holds else 'no'} figure.", "holds": holds}
        return {"role": "assistant", "content": json.dumps(ruling)}
    comparison = {"reason": "Both serve the passenger equally well.", "aspect": "none", "verdict": "equivalent"}
    asked = [message["text"] for message in question["conversation"] if message["role"] == "user"]
    if bookings := BOOKING.findall(" ".join(asked)):
        if "calls_a" in question:
            plan, stopped = TOPICS[topic_of(asked[-1])].tools, question.get("stopped", ())
            a_right, b_right = (
                _follows(plan, bookings[-1], question[f"calls_{s}"], s.upper() in stopped) for s in "ab"
            )
            if not (a_right or b_right):
                comparison = {"reason": "Neither takes the usual steps.", "aspect": "none", "verdict": "different"}
            reason = f"The request needs {', then '.join(plan) or 'no tool'}, and only {{}} does that."
        else:
            right = true_figure(bookings[-1])
            a_right, b_right = (str(right) in FIGURE.findall(question[key]) for key in ("answer_a", "answer_b"))
            reason = f"The right figure is {right}, and only {{}} gives it."
        if rng.random() < 0.02:
            a_right = not a_right
        if a_right != b_right:
            verdict = "a_better" if a_right else "b_better"
            comparison = {"reason": reason.format("A" if a_right else "B"), "aspect": "facts", "verdict": verdict}
    return {"role": "assistant", "content": json.dumps(comparison)}


def _follows(plan: tuple[str, ...], booking: str, calls: list[dict[str, Any]], was_stopped: bool) -> bool:
    """Say whether the calls follow the plan.

    A look at the disruptions is harmless, and may take the first step's place in a replay that rejoined.
    """
    steps = [call for call in calls if call["name"] != "get_disruptions"]
    names, plan = tuple(call["name"] for call in steps), plan[: len(steps) if was_stopped else None]
    is_on_plan = names == plan or (len(steps) < len(calls) and names == plan[1:])
    return is_on_plan and all(booking in json.dumps(call["arguments"]) for call in steps)


def conversations(
    count: int,
    *,
    model: str = "desk",
    seed: int = 0,
    topic: str | None = None,
    turns: int = 1,
    desk: Desk | None = None,
) -> Iterator[dict[str, Any]]:
    """Generate the desk's production log, in OpenAI chat shape."""
    rng = random.Random(seed)
    for number in range(count):
        name = topic or rng.choices(list(TOPICS), [each.share for each in TOPICS.values()])[0]
        messages: list[Message] = [{"role": "system", "content": SYSTEM_PROMPT}]
        for turn in range(turns):
            booking = f"R{10_000 + number * turns + turn}"
            messages.append({"role": "user", "content": f"{TOPICS[name].question} booking {booking}?"})
            while messages[-1]["role"] != "assistant":
                messages.append(reply := (desk or Desk())({"messages": messages}, rng))
                result = json.dumps({"booking": booking, "figure": true_figure(booking)})
                messages += [
                    {"role": "tool", "tool_call_id": c["id"], "content": result} for c in reply.get("tool_calls", ())
                ]
        yield {
            "id": f"chat-{number}",
            "model": model,
            "messages": messages,
            "tools": TOOLS,
            "metadata": {"topic": name},
        }

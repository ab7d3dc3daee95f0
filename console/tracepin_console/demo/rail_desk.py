"""A simulated railway help desk and its judge. Like a real model, it rewords every answer and sometimes slips."""

import json
import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tracepin.wire.chat import Message, Request, text_of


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
OPENINGS = ("Of course:", "I have checked:", "Here you are:", "Right,", "Thank you for asking:", "Certainly:")
ENDINGS = ("Safe travels.", "Anything more?", "Enjoy the ride.", "See you on board.", "Until next time.")
BOOKING = re.compile(r"booking (R\d+)")
FIGURE = re.compile(r"\b\d+\b")


def true_figure(booking: str) -> int:
    return 10 + zlib.crc32(booking.encode()) % 80


@dataclass(frozen=True)
class Desk:
    """The chances of each slip, in the topic `only` or in all of them."""

    wrong_figure: float = 0.03
    extra_lookup: float = 0.04
    skipped_check: float = 0.0
    padding_words: int = 0
    only: str | None = None

    def __call__(self, request: Request, rng: random.Random) -> Message:
        messages = request["messages"]
        asked_at = max(index for index, message in enumerate(messages) if message["role"] == "user")
        question = text_of(messages[asked_at])
        name = next((name for name, topic in TOPICS.items() if question.startswith(topic.question)), "luggage")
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
        figure = true_figure(booking) + (rng.randint(1, 9) if rng.random() < desk.wrong_figure else 0)
        answer = f"{rng.choice(OPENINGS)} {TOPICS[name].statement.format(figure)}. {rng.choice(ENDINGS)}"
        return {"role": "assistant", "content": answer + " Indeed." * desk.padding_words}


def judge(request: Request, rng: random.Random) -> Message:
    """Prefers the answer with the right figure, and is careless now and then."""
    comparison = {"reason": "Both give the same figure.", "aspect": "none", "verdict": "equivalent"}
    question = json.loads(text_of(request["messages"][-1]))
    if "criterion" in question:  # whichever it is, it is taken to ask for a figure
        holds = bool(FIGURE.search(question["answer"] or ""))
        ruling = {"reason": f"It gives {'a' if holds else 'no'} figure.", "holds": holds}
        return {"role": "assistant", "content": json.dumps(ruling)}
    if bookings := BOOKING.findall(" ".join(m["text"] for m in question["conversation"] if m["role"] == "user")):
        right = true_figure(bookings[-1])
        a_right, b_right = (str(right) in FIGURE.findall(question[key]) for key in ("answer_a", "answer_b"))
        if rng.random() < 0.02:
            a_right = not a_right
        if a_right != b_right:
            reason = f"The right figure is {right}, and only {'A' if a_right else 'B'} gives it."
            comparison = {"reason": reason, "aspect": "facts", "verdict": "a_better" if a_right else "b_better"}
    return {"role": "assistant", "content": json.dumps(comparison)}


def conversations(
    count: int, *, model: str = "desk", seed: int = 0, topic: str | None = None, turns: int = 1
) -> Iterator[dict[str, Any]]:
    """The desk's production log, in OpenAI chat shape."""
    rng = random.Random(seed)
    for number in range(count):
        name = topic or rng.choices(list(TOPICS), [each.share for each in TOPICS.values()])[0]
        messages: list[Message] = [{"role": "system", "content": SYSTEM_PROMPT}]
        for turn in range(turns):
            booking = f"R{10_000 + number * turns + turn}"
            messages.append({"role": "user", "content": f"{TOPICS[name].question} booking {booking}?"})
            while messages[-1]["role"] != "assistant":
                messages.append(reply := Desk()({"messages": messages}, rng))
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

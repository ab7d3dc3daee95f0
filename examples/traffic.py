"""Stands in for production: asks an agent some questions, each in a session that is labelled with its topic."""

import asyncio
import inspect
import sys
from pkgutil import resolve_name

import tracepin

QUESTIONS = {
    "timetable": "When is the next train for booking R{}?",
    "luggage": "How much can I bring on booking R{}?",
    "refund": "Please refund booking R{}.",
}


async def main(answer):
    for number, topic in enumerate([*QUESTIONS] * 3, start=100):
        with tracepin.session(topic=topic):
            reply = answer(QUESTIONS[topic].format(number))
            print(f"{topic:10}", await reply if inspect.isawaitable(reply) else reply)


if __name__ == "__main__":
    asyncio.run(main(resolve_name(sys.argv[1])))

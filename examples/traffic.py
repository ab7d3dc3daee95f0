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
# An agent that keeps threads is asked for a refund in two turns, of which the second needs the first.
IN_TWO_TURNS = {"refund": [QUESTIONS["timetable"], "That is too late. Please refund my booking."]}


async def main(answer):
    keeps_threads = "thread_id" in inspect.signature(answer).parameters
    for number, topic in enumerate([*QUESTIONS] * 3, start=100):
        thread = {"thread_id": f"passenger-{number}"} if keeps_threads else {}
        questions = IN_TWO_TURNS[topic] if keeps_threads and topic in IN_TWO_TURNS else [QUESTIONS[topic]]
        with tracepin.session(topic=topic):
            for question in questions:
                reply = answer(question.format(number), **thread)
                print(f"{topic:10}", await reply if inspect.isawaitable(reply) else reply)


if __name__ == "__main__":
    asyncio.run(main(resolve_name(sys.argv[1])))

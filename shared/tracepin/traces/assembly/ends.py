"""Find where a turn goes on in another trace: one stops at a tool call, and the other starts from its results."""

import re
from collections import Counter
from typing import NamedTuple

from tracepin import codec
from tracepin.model.chat import Message, text_of
from tracepin.model.trace import Trace

# A reader makes this up from a call's place, which differs between a response and a history.
SPARE_ID = re.compile(r"call_\d+_\d+")


class End(NamedTuple):
    step: str  # a digest of the conversation at one batch of tool calls
    is_start: bool
    is_failed: bool = False  # a failed call goes on from the step, but leaves it open for the retry

    @property
    def key(self) -> str:
        return f"{self.step}{'<' if self.is_start else '>'}"

    @property
    def other_key(self) -> str:
        return self._replace(is_start=not self.is_start).key


def open_ends(trace: Trace) -> list[End]:
    session = trace.metadata.get("session_id")
    stops: Counter[str] = Counter()
    starts = []
    for call in trace.calls:
        history = call.request["messages"]
        if call.response and call.response.get("tool_calls"):
            stops[_step([*history, call.response], session)] += 1
        last = next((place for place in reversed(range(len(history))) if history[place]["role"] != "tool"), -1)
        if 0 <= last < len(history) - 1 and history[last].get("tool_calls"):
            starts.append(End(_step(history[: last + 1], session), True, call.error is not None))
    continued = Counter(end.step for end in starts if not end.is_failed)
    return [End(step, False) for step in (stops - continued).elements()] + [e for e in starts if e.step not in stops]


def _step(messages: list[Message], session: object) -> str:
    """Digest a conversation up to a batch of tool calls. Ids alone can clash: some providers number from zero."""
    asked = [text_of(message) for message in messages if message["role"] == "user"]
    made = [[call["id"], call["function"]["name"]] for call in messages[-1]["tool_calls"]]
    made = [[None if SPARE_ID.fullmatch(call_id) else call_id, name] for call_id, name in made]
    return codec.fingerprint([session, len(messages), asked, made])[:24]

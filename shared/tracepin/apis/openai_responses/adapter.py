"""The adapter for Responses."""

import re
from collections.abc import Iterator
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.openai_responses import read, write
from tracepin.apis.streams import Event, StreamCutShort

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(ModelApi):
    name, path = "openai-responses", "responses"
    response_key, event_prefix = "output", "response."

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    write_request = staticmethod(write.write)

    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
        last = next((event for event in events if event.get("type") in LAST_EVENTS), None)
        if last is None:
            raise StreamCutShort
        done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        return {**last["response"], "output": last["response"].get("output") or done}

    def parameters_to_drop(self, refusal: str) -> Iterator[str]:
        if re.search(r"encrypted.content", refusal, re.I):
            yield "include"

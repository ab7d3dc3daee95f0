"""Put the events of a streamed Responses call together as one body."""

from typing import Any

from tracepin.apis.streams import Event, StreamCutShort

LAST_RESPONSES_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def assemble(events: list[Event]) -> dict[str, Any]:
    last = next((event for event in events if event.get("type") in LAST_RESPONSES_EVENTS), None)
    if last is None:
        raise StreamCutShort
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**last["response"], "output": last["response"].get("output") or done}

"""Put the events of a streamed Messages response together as one body."""

from typing import Any

from tracepin import codec
from tracepin.apis.reading import given, picked
from tracepin.apis.streams import Event, StreamCutShort


def assemble(events: list[Event]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block = blocks[event["index"]]
                for key, more in picked(event["delta"], "text", "thinking", "signature", "partial_json").items():
                    block[key] = (block.get(key) or "") + more
            case "message_delta":
                usage = (message.get("usage") or {}) | given(event.get("usage") or {})  # the counts are cumulative
                message |= given(event["delta"]) | {"usage": usage}
    if not message.get("stop_reason"):
        raise StreamCutShort
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            try:
                block["input"] = codec.decode(arguments)
            except ValueError:
                block["input"] = arguments  # the output cap fell inside them
    return message | {"content": list(blocks.values())}

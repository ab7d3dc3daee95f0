"""The adapter for Anthropic Messages, with how Anthropic counts tokens against its rate limits."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.apis.anthropic import read, write
from tracepin.apis.limits import Headroom, TokenAccounting, read_amount
from tracepin.apis.reading import non_null, picked
from tracepin.apis.streams import Event, StreamCutShort
from tracepin.model.chat import Usage

ROUNDING = 500  # it gives the tokens that remain to the nearest thousand


def _read_headroom(headers: Mapping[str, str], unit: str) -> Headroom | None:
    """Read one limit's headers. Buckets refill steadily, so the reset time comes from the amounts, not from a clock."""
    limit = read_amount(headers.get(f"anthropic-ratelimit-{unit}-limit"))
    remaining = read_amount(headers.get(f"anthropic-ratelimit-{unit}-remaining"))
    if not limit:
        return None
    if remaining is None:
        return Headroom(limit, None, None)
    if unit != "requests":
        remaining += ROUNDING  # or else what was rounded off would look like other traffic
    remaining = min(limit, remaining)
    return Headroom(limit, remaining, (limit - remaining) / limit * 60)


class AnthropicTokenAccounting(TokenAccounting):
    """Anthropic's counting: input and output have a limit each, and neither the output cap nor cache reads count.

    A lane has one token limit, so output is converted to input at the ratio of the two limits, and a call is
    charged the larger amount. That keeps within both, at the price of some speed when calls differ in which it is.
    """

    def __init__(self) -> None:
        self._output_weight = 1.0

    def expected(self, input_tokens: float, output_tokens: float, output_cap: int) -> int:
        return round(max(input_tokens, output_tokens * self._output_weight))

    def counted_input(self, usage: Usage) -> int:
        return usage.input_tokens - usage.cached_tokens

    def charged(self, usage: Usage, output_cap: int) -> int:
        return self.expected(self.counted_input(usage), usage.output_tokens, output_cap)

    def headroom(self, headers: Mapping[str, str]) -> tuple[Headroom | None, Headroom | None]:
        requests, total = _read_headroom(headers, "requests"), _read_headroom(headers, "tokens")
        inputs, outputs = _read_headroom(headers, "input-tokens"), _read_headroom(headers, "output-tokens")
        if not (requests or total or inputs):
            return super().headroom(headers)
        if not (inputs and outputs):
            return requests, inputs or total
        self._output_weight = inputs.per_minute / outputs.per_minute
        if outputs.remaining is not None and (outputs.reset_s or 0) > (inputs.reset_s or 0):
            return requests, Headroom(inputs.per_minute, outputs.remaining * self._output_weight, outputs.reset_s)
        return requests, inputs


class Messages(ModelApi):
    name, path, vendor = "anthropic", "messages", "anthropic"
    response_key, event_prefix = "content", "message_start"
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    key_header = "x-api-key"
    version_path = "/v1"
    model_list_query = MappingProxyType({"limit": 1000})  # It lists 20 models unless it is asked for more.
    is_in_azure_openai = False
    token_accounting = AnthropicTokenAccounting
    app_tool_types = ("function", "custom")
    allows_optional_strict_arguments = True

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    write_request = staticmethod(write.write)

    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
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
                    usage = (message.get("usage") or {}) | non_null(
                        event.get("usage") or {}
                    )  # the counts are cumulative
                    message |= non_null(event["delta"]) | {"usage": usage}
        if not message.get("stop_reason"):
            raise StreamCutShort
        for block in blocks.values():
            if arguments := block.pop("partial_json", None):
                try:
                    block["input"] = codec.decode(arguments)
                except ValueError:
                    block["input"] = arguments  # the output cap fell inside them
        return message | {"content": list(blocks.values())}

"""The adapter for Responses."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.openai_responses import read, stream, write


class Responses(ModelApi):
    name, path = "openai-responses", "responses"

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    assemble_stream = staticmethod(stream.assemble)
    write_request = staticmethod(write.write)

    def is_response(self, body: dict[str, Any]) -> bool:
        return isinstance(body.get("output"), list)

    def is_stream(self, event_types: Collection[str]) -> bool:
        return any(each.startswith("response.") for each in event_types)

    def parameters_to_drop(self, refusal: str, user_set_params: Collection[str]) -> Iterator[str]:
        if re.search(r"encrypted.content", refusal, re.I):
            yield "include"

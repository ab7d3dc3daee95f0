"""The adapter for Responses."""

import re
from collections.abc import Collection, Iterator

from tracepin.apis.adapter import ModelApi
from tracepin.apis.openai_responses import read, stream, write


class Responses(ModelApi):
    name, path = "openai-responses", "responses"
    response_key = "output"

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    assemble_stream = staticmethod(stream.assemble)
    write_request = staticmethod(write.write)

    def is_stream(self, event_types: Collection[str]) -> bool:
        return any(each.startswith("response.") for each in event_types)

    def parameters_to_drop(self, refusal: str) -> Iterator[str]:
        if re.search(r"encrypted.content", refusal, re.I):
            yield "include"

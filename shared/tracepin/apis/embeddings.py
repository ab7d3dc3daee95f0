"""OpenAI's embeddings API."""

import math
from operator import mul
from typing import Any

import msgspec
from msgspec import Struct

from tracepin.apis.adapter import Api
from tracepin.model.chat import Reply, ShapeError, Usage, count


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class Embeddings(Api):
    name = path = "embeddings"
    has_azure_deployments = True

    def read_response(self, body: Any) -> Reply:
        try:
            data = msgspec.convert(body["data"], list[_Embedding])
        except (KeyError, TypeError, msgspec.ValidationError):
            raise ShapeError("the response has no embeddings") from None
        if len({len(each.embedding) for each in data}) != 1 or not all(any(each.embedding) for each in data):
            raise ShapeError("the response's embeddings are empty or uneven")
        vectors = [each.embedding for each in sorted(data, key=lambda each: each.index)]
        return Reply({"vectors": vectors}, usage=Usage(count(body.get("usage"), "prompt_tokens"), 0))


EMBEDDINGS = Embeddings()


def cosine(one: list[float], other: list[float]) -> float:
    return math.fsum(map(mul, one, other)) / (math.hypot(*one) * math.hypot(*other))

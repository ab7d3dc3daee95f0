"""The strict server for Gemini and Bedrock too. It checks bodies by google-genai's types and botocore's model."""

import json
import struct
import zlib
from functools import cache
from itertools import pairwise
from urllib.parse import unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from botocore.validate import ParamValidator
from google.genai import types

from tests.support.api_rules import Rejected
from tests.support.project import KEY
from tests.support.strict_provider import ANSWER, CITIES, JUDGEMENT, StrictProvider

AWS = {
    "AWS_ACCESS_KEY_ID": "madeup-id",
    "AWS_SECRET_ACCESS_KEY": "madeup-secret",
    "AWS_SESSION_TOKEN": "madeup-session",
}
SIGNATURE = "c2ln+/8="
GEMINI_TYPES = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
    "safetySettings": types.SafetySetting,
}


class _Binary(str):
    """Bytes, written in hex, since the server sends only texts as they are."""

    def encode(self):
        return bytes.fromhex(self)


class NativeProvider(StrictProvider):
    """Its model looks up two forecasts. Each call has 100 tokens in, 40 of them cached, and 20 out."""

    def answer(self, path, headers, body):
        is_gemini, is_bedrock = "enerateContent" in path, "/converse" in path
        if self.script or not (is_gemini or is_bedrock):
            return super().answer(path, headers, body)
        try:
            return self._gemini(path, headers, body) if is_gemini else self._bedrock(path, headers, body)
        except Rejected as rejection:
            said = {"message": str(rejection)}
            return 400, {"error": said} if is_gemini else said

    def _gemini(self, path, headers, body):
        if headers.get("x-goog-api-key") != KEY or "authorization" in headers:
            return 403, {"error": {"code": 403, "message": f"Wrong key {headers.get('x-goog-api-key')}"}}
        if "/retired:" in path or "/thinkr:" in path:
            return 404, {"error": {"code": 404, "message": "That model is not found"}}
        check_gemini(body)
        text, cities = _decide(body.get("generationConfig"), body.get("tools"), body["contents"][-1])
        parts = [{"functionCall": {"name": "forecast", "args": {"city": city}}} for city in cities]
        parts = parts or [{"text": text[:4]}, {"text": text[4:]}]
        parts[0]["thoughtSignature"] = SIGNATURE
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40}
        usage |= {"candidatesTokenCount": 15, "thoughtsTokenCount": 5}

        def chunk(said, **ending):
            return {"candidates": [{"content": {"role": "model", "parts": said}, **ending}], "usageMetadata": usage}

        if ":stream" not in path:
            return 200, chunk(parts, finishReason="STOP")
        *first, last = [parts] if cities else [[part] for part in parts]  # A batch of calls comes in one chunk.
        chunks = [*map(chunk, first), chunk(last, finishReason="STOP")]
        return 200, "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in chunks)

    def _bedrock(self, path, headers, body):
        if headers.get("authorization") != f"Bearer {KEY}" and not self._is_signed(path, headers, body):
            return 403, {"message": f"Wrong signature, with {headers.get('x-amz-security-token')}"}
        check_bedrock(body | {"modelId": unquote(path.split("/")[2])})
        text, cities = _decide(body.get("outputConfig"), body.get("toolConfig"), body["messages"][-1])
        calls = [{"toolUseId": f"c_{city}", "name": "forecast", "input": {"city": city}} for city in cities]
        usage = {"inputTokens": 50, "cacheReadInputTokens": 40, "cacheWriteInputTokens": 10, "outputTokens": 20}
        stop = {"stopReason": "tool_use" if calls else "end_turn"}
        if not path.endswith("-stream"):
            content = [{"toolUse": call} for call in calls] or [{"text": text}]
            return 200, {"output": {"message": {"role": "assistant", "content": content}}, "usage": usage} | stop
        frames = [_frame("messageStart", role="assistant")]
        for index, call in enumerate(calls):
            arguments = json.dumps(call.pop("input"))
            frames.append(_frame("contentBlockStart", contentBlockIndex=index, start={"toolUse": call}))
            for piece in (arguments[:4], arguments[4:]):
                frames.append(_frame("contentBlockDelta", contentBlockIndex=index, delta={"toolUse": {"input": piece}}))
        for piece in filter(None, (text[:4], text[4:])):
            frames.append(_frame("contentBlockDelta", contentBlockIndex=0, delta={"text": piece}))
        return 200, _Binary(b"".join([*frames, _frame("messageStop", **stop), _frame("metadata", usage=usage)]).hex())

    def _is_signed(self, path, headers, body):
        """Sign the request as it arrived, and compare."""
        if "Signature=" not in (given := headers.get("authorization", "")):
            return False
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        signer = SigV4Auth(Credentials(*AWS.values()), "bedrock", "eu-west-1")
        for separators in ((",", ":"), None):
            data = json.dumps(body, separators=separators).encode()
            request = AWSRequest("POST", self.address + path, {name: headers[name] for name in names}, data)
            request.context["timestamp"] = headers["x-amz-date"]
            if signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) in given:
                return True
        return False


def _decide(output, tools, latest):
    if "verdict" in json.dumps(output):
        return JUDGEMENT, ()
    return ("", CITIES) if tools and "Forecast:" not in json.dumps(latest) else (f"{ANSWER} Take a coat.", ())


def _frame(kind, **payload):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in fields.items()
    )
    data = json.dumps(payload | {"p": "padding"}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))


def check_gemini(body):
    for key, value in body.items():
        for each in value if isinstance(value, list) else [value]:
            try:
                GEMINI_TYPES[key].model_validate_json(json.dumps(each))
            except (KeyError, ValueError) as error:
                raise Rejected(f"Unknown name or wrong value in {key}: {error}") from None
    called = []
    for content in body["contents"]:
        parts = content["parts"]
        if not parts or any(part.get("text") == "" for part in parts):
            raise Rejected("contents.parts must not be empty")
        if [part["functionResponse"]["name"] for part in parts if "functionResponse" in part] != called:
            raise Rejected("the number of function response parts must equal the number of function call parts")
        called = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
    latest = body["contents"][-2:]
    if "functionResponse" in latest[-1]["parts"][0]:
        first_call = next(part for part in latest[0]["parts"] if "functionCall" in part)
        if "thoughtSignature" not in first_call:
            raise Rejected("Function call is missing a thought_signature in functionCall parts")


@cache
def _converse_shape():
    return Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def check_bedrock(body):
    if (errors := ParamValidator().validate(body, _converse_shape())).has_errors():
        raise Rejected(errors.generate_report())
    roles = [message["role"] for message in body["messages"]]
    if roles[0] != "user" or any(one == other for one, other in pairwise(roles)):
        raise Rejected("A conversation must start with a user message, and alternate")
    blocks = [block for message in body["messages"] for block in message["content"]]
    if any(not block.get("text", "x").strip() for block in blocks):
        raise Rejected("The text field in the ContentBlock object is blank")
    ids = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
    if ids != [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block]:
        raise Rejected("Expected toolResult blocks")
    if ids and "toolConfig" not in body:
        raise Rejected("The toolConfig field must be defined when using toolUse and toolResult content blocks")
    if len(set(ids)) < len(ids) or any(len(each) > 64 for each in ids):
        raise Rejected("toolUseId must be unique, and of at most 64 characters")
    if body.get("inferenceConfig", {}).get("temperature", 0) > 1:
        raise Rejected("Value at 'inferenceConfig.temperature' must be at most 1")
    if unknown := body.get("additionalModelRequestFields", {}).keys() - {"thinking", "top_k", "anthropic_beta"}:
        raise Rejected(f"extraneous key [{min(unknown)}] is not permitted")

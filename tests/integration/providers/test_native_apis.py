import asyncio
import gzip
import json

import boto3
import pytest
from botocore.exceptions import ClientError
from google import genai

import tracepin
from tests.support import forecasts
from tests.support.native_provider import AWS, SIGNATURE, NativeProvider
from tests.support.project import KEY
from tests.support.strict_provider import ANSWER, CITIES
from tracepin import sdk
from tracepin.apis import exchange
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.registry import APIS
from tracepin.apis.writing import Adaptations
from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.chat import REFUSAL, Usage, declined_as, text_of, tool_calls_of
from tracepin.traces.formats import request_log
from tracepin_workers.providers.faults import Misconfigured

USAGE = {"gemini": Usage(100, 20, 40, 5), "bedrock-converse": Usage(100, 20, 40, 0, 10)}
ARN = "arn:aws:bedrock:eu-west-1:000000000000:inference-profile/eu.desk-v1:0"
HELLO = {"model": ARN, "messages": [{"role": "user", "content": "Hello."}]}
DIALECT = {"type": "OBJECT", "properties": {"max_days": {"type": "INTEGER", "nullable": True}}}
GEMINI = {
    "model": "models/thinker",
    "system_instruction": {"parts": [{"text": forecasts.PROMPT}]},
    "contents": [
        {"role": "user", "parts": [{"text": "Hello."}]},
        {"role": "model", "parts": [{"text": "Ask.", "thought": True}]},
        {"role": "model", "parts": [{"functionCall": {"name": "forecast"}, "thoughtSignature": "c2ln-_8="}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "forecast", "response": {"rain": 3}}}]},
        {"role": "model", "parts": [{"text": "Where?"}]},
        {"role": "user", "parts": [{"text": "Oslo?"}, {"inlineData": {"mime_type": "image/png", "data": "aa-_"}}]},
    ],
    "tools": [{"functionDeclarations": [{"name": "forecast", "parameters": DIALECT}]}],
    "generationConfig": {"topK": 4, "maxOutputTokens": 300, "thinkingConfig": {"thinking_budget": 128}},
}
BEDROCK = {
    "modelId": "thinker",
    "system": [{"text": forecasts.PROMPT}],
    "messages": [
        {"role": "user", "content": [{"text": "Hello."}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "forecast", "input": {}}}]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "?"}], "status": "error"}}],
        },
        {"role": "assistant", "content": [{"text": "Where?"}]},
        {"role": "user", "content": [{"text": "Oslo?"}, {"image": {"format": "png", "source": {"bytes": "aa+/"}}}]},
    ],
    "inferenceConfig": {"topP": 0.9},
    "toolConfig": {"tools": [{"toolSpec": {"name": "forecast", "inputSchema": {"json": forecasts.CITY}}}]},
    "guardrailConfig": {"guardrailIdentifier": "desk", "guardrailVersion": "1"},
    "additionalModelRequestFields": {"top_k": 4},
}
BODIES = {api: make() for api, make in forecasts.REQUESTS.items()} | {"gemini": GEMINI, "bedrock-converse": BEDROCK}


@pytest.fixture
def strict():
    with NativeProvider() as serving:
        yield serving


@pytest.fixture(autouse=True)
def made_up_accounts(monkeypatch, tmp_path):
    files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in (AWS | files | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sdk, "_recorders", {})


def written(api, request, **can):
    adaptations = Adaptations(Capabilities(**can))
    return APIS[api].write_request(request, adaptations), adaptations.made


@pytest.mark.parametrize(
    ("recorded_on", "served_on"), [(one, other) for one in BODIES for other in BODIES if {one, other} & USAGE.keys()]
)
def test_a_turn_with_tools_passes_between_any_two_apis(calling, strict, recorded_on, served_on):
    request = exchange.read_request(BODIES[recorded_on])

    async def turn(caller):
        reply = await caller.ask("arm", 0, "main", request)
        calls = reply.message["tool_calls"]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Forecast: rain"} for call in calls]
        messages = [*request["messages"], reply.message, *results]
        return reply, await caller.ask("arm", 0, "main", request | {"messages": messages})

    first, second = calling(served_on, turn, **({"base_url": strict.address} if served_on in USAGE else {}))
    assert [call.arguments["city"] for call in tool_calls_of(first.message)] == list(CITIES)
    assert text_of(second.message).startswith(ANSWER)
    assert forecasts.PROMPT in json.dumps(strict.accepted[-1])
    if served_on in USAGE:
        assert (strict.rejections, second.usage) == ([], USAGE[served_on])


def test_a_bedrock_body_is_replayed_as_it_was_recorded():
    body, notes = written("bedrock-converse", exchange.read_request(BEDROCK))
    assert (body | {"modelId": "thinker"}, notes) == (BEDROCK, [])


def test_the_top_k_of_a_nova_body_is_sent_where_converse_takes_it():
    nova = BEDROCK | {"inferenceConfig": {"topK": 4, "max_new_tokens": 9}, "additionalModelRequestFields": {}}
    body, _ = written("bedrock-converse", exchange.read_request(nova))
    assert body["inferenceConfig"] == {"maxTokens": 9}
    assert body["additionalModelRequestFields"] == {"inferenceConfig": {"topK": 4}}


def test_a_gemini_body_keeps_its_signatures_parameters_and_schema():
    body, notes = written("gemini", exchange.read_request(GEMINI))
    assert notes == []
    assert [part.get("thoughtSignature") for part in body["contents"][1]["parts"]] == [None, SIGNATURE]
    assert body["contents"][2]["parts"][0]["functionResponse"]["response"] == {"rain": 3}
    assert body["contents"][4]["parts"][1]["inlineData"]["data"] == "aa+/"
    assert body["generationConfig"] == {"topK": 4, "maxOutputTokens": 300, "thinkingConfig": {"thinkingBudget": 128}}
    schema = body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]
    assert schema == {"type": "object", "properties": {"max_days": {"type": ["integer", "null"]}}}


@pytest.mark.parametrize(
    ("body", "notes"),
    [
        (GEMINI, {"top_k was dropped", "thinking_budget was dropped", "reasoning in the history was dropped"}),
        (BEDROCK, {"top_k was dropped", "guardrailConfig was dropped", "the error mark on tool results was dropped"}),
    ],
)
def test_what_another_api_cannot_take_is_noted(body, notes):
    assert set(written("openai-chat", exchange.read_request(body))[1]) == notes


@pytest.mark.parametrize(
    "change", [{"cachedContent": "cachedContents/a"}, {"contents": [{"parts": [{"fileData": {"fileUri": "files/a"}}]}]}]
)
def test_what_google_keeps_is_a_gap_and_is_never_sent_without_it(change):
    request = exchange.read_request(GEMINI | change)
    assert exchange.gaps_of(request)
    for api in APIS:
        with pytest.raises(ValueError, match="provider"):
            written(api, request)


def test_bedrock_is_given_earlier_calls_as_text_when_tools_are_forbidden(ask, strict):
    request = exchange.read_request(BEDROCK) | {"tool_choice": "none"}
    reply = ask("bedrock-converse", request, base_url=strict.address)
    assert "tool calls in the history were sent as text" in reply.adaptations


def test_another_models_call_gets_a_placeholder_signature_when_gemini_demands_one(ask, strict):
    request = exchange.read_request(BEDROCK | {"messages": BEDROCK["messages"][:3]})
    reply = ask("gemini", request, base_url=strict.address)
    assert "tool calls were given a placeholder thought signature" in reply.adaptations


@pytest.mark.parametrize(
    ("response", "declined"),
    [
        ({"promptFeedback": {"blockReason": "OTHER"}}, REFUSAL),
        ({"candidates": [{"finishReason": "PROHIBITED_CONTENT"}]}, REFUSAL),
        ({"candidates": [{"content": {}, "finishReason": "MALFORMED_FUNCTION_CALL"}]}, "malformed_function_call"),
        ({"output": {"message": {"content": [{"text": "No."}]}}, "stopReason": "guardrail_intervened"}, REFUSAL),
        ({"output": {"message": {"content": []}}, "stopReason": "malformed_tool_use"}, "malformed_tool_use"),
    ],
)
def test_a_failure_with_status_200_is_no_answer(response, declined):
    reply = exchange.read_response(response)
    assert declined_as(reply.message, reply.finish_reason) == declined


def test_a_log_names_the_model_in_its_address_and_the_key_there_is_not_kept():
    sent = {"url": "https://example.test/v1beta/models/desk:generateContent?key=k", "body": {"contents": "Hello."}}
    trace = request_log.read({"request": sent, "response": {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}})
    assert (trace.calls[0].request["model"], trace.source, trace.metadata) == ("desk", "gemini log", {})


def test_bedrock_calls_are_signed_and_the_session_token_is_never_shown(ask, strict):
    signing = {"base_url": strict.address, "api_key_env": None}
    assert ask("bedrock-converse", HELLO, aws_region="eu-west-1", **signing).message["content"]
    with pytest.raises(Misconfigured, match=r"Wrong signature, with \[key\]"):
        ask("bedrock-converse", HELLO, aws_region="eu-west-2", **signing)


def test_bedrock_needs_only_a_region_and_assumes_none(monkeypatch):
    with pytest.raises(UsageError, match="set AWS_REGION"):
        Config().provider("bedrock")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert Config().locate("bedrock:eu.desk-v1:0") == ("bedrock", "eu.desk-v1:0")
    assert Config().provider("bedrock").base_url == "https://bedrock-runtime.eu-west-1.amazonaws.com"


def recorded_calls(folder):
    assert tracepin.flush()
    lines = [line for file in folder.rglob("*.gz") for line in gzip.decompress(file.read_bytes()).splitlines()]
    return [call for line in lines for call in json.loads(line)["calls"]]


def google_client(strict, folder, key=KEY):
    client = genai.Client(vertexai=False, api_key=key, http_options={"base_url": strict.address})
    return tracepin.record(client, folder, redact=False)


def forecast(city: str) -> str:
    return f"Forecast: rain in {city}"


def test_googles_client_is_recorded_sync_and_async_streamed_or_not(strict, tmp_path):
    client = google_client(strict, tmp_path)
    asked = {"model": "desk", "contents": "Oslo?", "config": {"tools": [forecast]}}

    async def asynchronously():
        await client.aio.models.generate_content(**asked)
        assert [chunk async for chunk in await client.aio.models.generate_content_stream(**asked)]
        await client.aio.aclose()

    with tracepin.session("one"):
        assert client.models.generate_content(**asked).text.startswith(ANSWER)
        assert list(client.models.generate_content_stream(**asked))
        asyncio.run(asynchronously())
    calls = recorded_calls(tmp_path)
    assert [call["finish_reason"] for call in calls] == ["tool_calls", "stop"] * 4
    assert all(call["response"] == calls[number % 2]["response"] for number, call in enumerate(calls))


def test_boto3s_client_is_recorded_streamed_or_not(strict, tmp_path):
    client = boto3.Session().client("bedrock-runtime", "eu-west-1", endpoint_url=strict.address)
    tracepin.record(client, tmp_path, redact=False)
    with tracepin.session("one"):
        client.converse(**BEDROCK | {"modelId": ARN})
        assert "metadata" in list(client.converse_stream(**BEDROCK | {"modelId": ARN})["stream"])[-1]
        with pytest.raises(ClientError):
            client.converse(modelId="desk", messages=[{"role": "user", "content": [{"text": " "}]}])
    whole, streamed, failed = recorded_calls(tmp_path)
    assert (streamed["response"], streamed["usage"]) == (whole["response"], whole["usage"])
    assert ARN in json.dumps(whole)
    assert "HTTP 400: The text field" in failed["error"]


def test_a_key_that_google_quotes_is_not_recorded(strict, tmp_path):
    client = google_client(strict, tmp_path, "made-up-and-wrong")
    with pytest.raises(genai.errors.ClientError):
        client.models.generate_content(model="desk", contents="Oslo?")
    assert "HTTP 403: Wrong key [key]" in recorded_calls(tmp_path)[0]["error"]

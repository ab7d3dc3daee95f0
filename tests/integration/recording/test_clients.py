"""Every client is either really recorded, or refused."""

import asyncio
import json
import sys
from types import SimpleNamespace

import anthropic
import httpx
import openai
import pytest
from langchain_openai import ChatOpenAI

import tracepin
from tests.integration.recording.conftest import frames_of
from tests.integration.recording.test_recorder import KEY, written
from tests.support.bodies import ANTHROPIC_REQUEST, CHAT_REQUEST, EXCHANGES, QUESTION, SAID
from tracepin.errors import UsageError
from tracepin.sdk.calls import call_of
from tracepin.sdk.events import Exchange

MODEL = "arn:aws:bedrock:eu-west-1:1:inference-profile/desk:0"


def bedrock(url):
    return anthropic.AnthropicBedrock(base_url=url, aws_region="eu-west-1", api_key=KEY, max_retries=0)


def vertex(url):
    return anthropic.AnthropicVertex(base_url=url, region="europe-west1", project_id="desk", access_token=KEY)


def calls_in(folder):
    return [call for trace in written(folder) for call in trace.calls]


def read_bedrocks_stream(client, model):
    """Read the bytes alone, since the client needs botocore to decode them."""
    path = f"/model/{model}/invoke-with-response-stream"
    with client._client.stream("POST", path, json={"messages": [QUESTION]}) as response:
        response.read()


@pytest.mark.parametrize(("make", "model"), [(bedrock, MODEL), (vertex, "desk@1")])
def test_anthropics_cloud_clients_are_recorded_with_the_model_in_their_path(server, tmp_path, make, model):
    tracepin.record(make(server.url), tmp_path, redact=False).messages.create(**ANTHROPIC_REQUEST | {"model": model})
    [call] = calls_in(tmp_path)
    assert (call.request["model"], call.request["messages"], call.response) == (model, [QUESTION], SAID)


def test_vertexs_stream_is_recorded_and_its_token_count_is_not(server, tmp_path, caplog):
    client = tracepin.record(vertex(server.url), tmp_path)
    client.messages.count_tokens(model="desk", messages=[QUESTION])
    list(client.messages.create(**ANTHROPIC_REQUEST, stream=True))
    assert [call.response for call in calls_in(tmp_path)] == [SAID]
    assert caplog.text == ""


def test_bedrocks_streams_and_failures_are_recorded(server, tmp_path):
    client = tracepin.record(bedrock(server.url), tmp_path, sample_rate=0)
    with tracepin.session("broken"):
        read_bedrocks_stream(client, "desk")
        read_bedrocks_stream(client, "breaks-off")
    with tracepin.session("refused"), pytest.raises(anthropic.PermissionDeniedError):
        client.messages.create(**ANTHROPIC_REQUEST | {"model": "locked"})
    assert [(call.response, call.error) for call in calls_in(tmp_path)] == [
        (SAID, None),
        (None, "Overloaded"),
        (None, "HTTP 403: Wrong: Bearer [key]"),
    ]


@pytest.mark.parametrize("length", [5, 50, 900])
def test_a_bedrock_stream_that_is_cut_inside_a_frame_is_a_gap(length):
    body = b"".join(frames_of(EXCHANGES["anthropic"][2]))[:length]
    call = call_of(Exchange({}, 0, json.dumps(ANTHROPIC_REQUEST).encode(), body, 200))
    assert (call.response, call.error, len(call.gaps)) == (None, None, 1)


def test_azures_deployments_and_a_gateways_paths_are_recorded(server, tmp_path):
    azure = openai.AzureOpenAI(azure_endpoint=server.url, azure_deployment="east", api_version="1", api_key=KEY)
    gateway = openai.OpenAI(base_url=f"{server.url}/v1beta/openai/", api_key=KEY)
    tracepin.record(azure, tmp_path).chat.completions.create(**CHAT_REQUEST | {"model": None})
    tracepin.record(gateway, tmp_path).chat.completions.create(**CHAT_REQUEST)
    assert [(call.request["model"], call.response) for call in calls_in(tmp_path)] == [("east", SAID), ("desk", SAID)]


def test_a_langchain_model_is_recorded_sync_and_async_but_refused_once_it_is_wrapped(server, tmp_path):
    model = tracepin.record(ChatOpenAI(model="desk", base_url=server.url, api_key=KEY), tmp_path)
    model.invoke("One")
    asyncio.run(model.ainvoke("Two"))
    assert [call.request["messages"][0]["content"] for call in calls_in(tmp_path)] == ["One", "Two"]
    with pytest.raises(UsageError, match="ChatOpenAI or ChatAnthropic itself"):
        tracepin.record(model.with_fallbacks([model]), tmp_path)


@pytest.mark.parametrize(
    ("client", "remedy"),
    [
        (openai, "the module openai; pass a client"),
        (openai.OpenAI, "the class OpenAI; pass a client"),
        (SimpleNamespace(_client=httpx.Client(), chat=print), "pass an OpenAI, Anthropic"),
    ],
)
def test_what_cannot_be_recorded_is_refused(tmp_path, client, remedy):
    with pytest.raises(UsageError, match=remedy):
        tracepin.record(client, tmp_path)


@pytest.mark.parametrize(("path", "body"), [("/completions", {"prompt": "Hi"}), ("/invocations", CHAT_REQUEST)])
def test_a_model_call_to_another_endpoint_is_logged(server, tmp_path, caplog, path, body):
    tracepin.record(openai.OpenAI(base_url=server.url, api_key=KEY), tmp_path).post(path, body=body, cast_to=object)
    assert f"a call to {path} was not recorded" in caplog.text


def test_object_storage_without_fsspec_names_the_package_to_install(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(UsageError, match="s3:// needs s3fs; install it"):
        tracepin.record(vertex(server.url), "s3://bucket/traces")

import json

import pytest

from tests.support import forecasts
from tests.support.api_rules import SIGNATURE
from tracepin.apis.exchange import read_request
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Usage, read_usage
from tracepin_workers.providers.faults import Refused
from tracepin_workers.providers.translator import Translator

APIS = list(forecasts.REQUESTS)
HELLO = {"model": "thinker", "messages": [{"role": "user", "content": "Hello."}]}
TOOLS = {"tools": forecasts.chat_request()["tools"]}


def draft(api, request, base_url="http://127.0.0.1:1/v1", **capabilities):
    settings = ProviderSettings(
        api=api, base_url=base_url, capabilities={"*": capabilities, "other-*": {"rejects": ["seed"]}}
    )
    return Translator(settings).draft(request)


def refusal(message, **more):
    return 400, {"error": {"message": message, **more}}


def test_a_plain_chat_request_is_sent_untouched():
    request = forecasts.chat_request()
    assert draft("openai-chat", request).body is request


@pytest.mark.parametrize("api", APIS)
def test_usage_means_the_same_on_every_api(ask, api):
    assert ask(api, HELLO).usage == Usage(100, 20, cached_tokens=40, reasoning_tokens=5, cache_write_tokens=10)


def test_reasoning_that_is_counted_beside_the_completion_is_added_to_it():
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 1}}
    assert [read_usage(usage | {"total_tokens": total}).output_tokens for total in (11, 12)] == [2, 3]


def test_a_recorded_parameter_that_is_refused_is_dropped_reported_and_remembered(ask, strict):
    request = HELLO | {"temperature": 0.2, "max_tokens": 50}
    reply = ask("openai-chat", request | {"seed": 1}, request | {"seed": 2})
    assert reply.adaptations == ["temperature was dropped", "the output cap was sent as max_completion_tokens"]
    assert strict.accepted[-1] == HELLO | {"max_completion_tokens": 50, "seed": 2}
    assert len(strict.rejections) == 2


@pytest.mark.parametrize(("api", "name"), [*((api, "temperature") for api in APIS), ("anthropic", "seed")])
def test_a_parameter_that_the_user_set_is_never_dropped(ask, strict, api, name):
    with pytest.raises(Refused, match=name):
        ask(api, HELLO | {name: 1}, user_set_params=[name])
    assert not strict.accepted


def test_a_lesson_does_not_reach_an_arm_with_other_parameters(ask, strict):
    request = HELLO | {"model": "plain", "temperature": 0}
    strict.script = [refusal("Not while reasoning.", param="temperature")]
    assert not ask("openai-chat", request | {"reasoning_effort": "high"}, request).adaptations
    assert ["temperature" in body for body in strict.accepted] == [False, True]


def test_a_revision_that_did_not_help_is_forgotten(calling, strict):
    request = HELLO | {"model": "plain", "temperature": 0}
    strict.script = [refusal("The property temperature has no type.")] * 2

    async def scenario(caller):
        with pytest.raises(Refused):
            await caller.ask("first", 0, "main", request)
        await caller.ask("second", 0, "main", request)

    calling("openai-chat", scenario)
    assert strict.accepted == [request]


@pytest.mark.parametrize(
    ("api", "said", "adaptation"),
    [
        ("openai-chat", "Function call is missing a thought_signature", "placeholder thought signature"),
        ("openai-chat", "Tool call id was x but must have a length of 9", "tool-call ids were replaced"),
        ("openai-chat", "'messages[0].role' does not support 'developer'", "in the system role"),
        ("openai-chat", "'messages[0].role' does not support 'system'", "in the user role"),
        ("openai-chat", "This response_format type is unavailable", "response_format was asked for in the prompt"),
        ("openai-chat", "max_tokens is too large: 300", "max_tokens was dropped"),
        ("anthropic", "tool_choice forcing is not available", "tool_choice no longer forces a tool"),
    ],
)
def test_a_refusal_is_answered_by_the_adaptation_that_it_asks_for(ask, strict, api, said, adaptation):
    strict.script = [refusal(said), (200, {"choices": [{"message": {}}], "content": []})]
    reply = ask(api, forecasts.chat_request() | {"tool_choice": "required"})
    assert adaptation in " ".join(reply.adaptations)


def test_the_cap_that_anthropic_demands_comes_down_to_the_models_highest(ask, strict):
    strict.script = [refusal("max_tokens: 8192 > 4096, which is the most allowed")]
    assert ask("anthropic", HELLO).adaptations == ["an output cap was added"]
    assert strict.accepted[0]["max_tokens"] == 4096


@pytest.mark.parametrize("api", ["openai-responses", "anthropic"])
def test_a_models_own_reasoning_goes_back_with_its_results_though_older_reasoning_is_refused(calling, strict, api):
    request = read_request(forecasts.REQUESTS[api]())

    async def scenario(caller):
        said = (await caller.ask("arm", 0, "main", request)).message
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Rain."} for call in said["tool_calls"]]
        return await caller.ask("arm", 0, "main", request | {"messages": [*request["messages"], said, *results]})

    assert "reasoning in the history was dropped" in calling(api, scenario).adaptations
    assert [json.dumps(body).count(SIGNATURE) for body in strict.accepted] == [0, 1]


def test_anthropics_own_options_survive_a_replay_on_it():
    recorded = forecasts.anthropic_request()
    body = draft("anthropic", read_request(recorded)).body
    kept = ("system", "thinking", "max_tokens", "tools")
    assert [body[key] for key in kept] == [recorded[key] for key in kept]
    assert body["messages"][1:3] == recorded["messages"][1:3]


@pytest.mark.parametrize("api", APIS)
def test_tools_that_run_at_the_provider_are_never_offered(ask, strict, api):
    reply = ask(api, HELLO | {"tools": [{"type": "web_search"}], "tool_choice": "required", "web_search_options": {}})
    assert "tools that run at the provider were dropped" in reply.adaptations
    assert "search" not in json.dumps(strict.accepted)


@pytest.mark.parametrize("api", APIS)
def test_tool_choice_none_brings_an_answer(ask, api):
    assert "tool_calls" in ask(api, HELLO | TOOLS).message
    assert "tool_calls" not in ask(api, HELLO | TOOLS | {"tool_choice": "none", "parallel_tool_calls": False}).message


def test_a_server_that_ignores_tool_choice_is_not_shown_the_tools():
    request = HELLO | TOOLS | {"tool_choice": "none", "max_completion_tokens": 9}
    assert draft("openai-chat", request, "http://127.0.0.1:11434/v1").body == HELLO | {"max_tokens": 9}


def test_capabilities_apply_to_the_models_that_they_match():
    assert draft("openai-chat", HELLO | {"seed": 1, "top_p": 1}, rejects=["top_p"]).body == HELLO | {"seed": 1}


def test_a_schema_with_free_keys_is_asked_of_anthropic_in_the_prompt():
    wanted = {"type": "json_schema", "json_schema": {"name": "out", "schema": {"type": "object"}}}
    body = draft("anthropic", HELLO | {"response_format": wanted}).body
    assert "output_config" not in body
    assert '{"type":"object"}' in body["system"][0]["text"]


@pytest.mark.parametrize(
    ("api", "change"),
    [
        ("anthropic", {"messages": [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]}),
        ("anthropic", {"response_format": "json"}),
        ("openai-responses", {"previous_response_id": "resp_1"}),
        ("openai-chat", {"x_responses": {"conversation": "conv_1"}}),
    ],
)
def test_a_request_that_no_adaptation_helps_is_refused_unsent(ask, strict, api, change):
    with pytest.raises(Refused, match="cannot be sent"):
        ask(api, HELLO | change)
    assert not strict.received

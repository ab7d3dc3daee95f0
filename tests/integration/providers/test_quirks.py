"""What single vendors and servers demand, refuse or do in silence."""

import json

import pytest

from tests.support import forecasts
from tests.support.project import KEY
from tracepin.apis.exchange import gaps_of, read_request
from tracepin.apis.writing import dropped_parameters
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.providers import OPENAI_URL, ProviderSettings
from tracepin.model.arm import Change
from tracepin.model.case import Case, Reference
from tracepin.model.judge import Judge, Rubric
from tracepin.model.tool_rules import ToolRules
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.providers.faults import OutOfQuota, Refused
from tracepin_workers.providers.translator import Translator
from tracepin_workers.replay.model_replay import replay

USER, REPLY = {"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}
LATER = {"role": "system", "content": "Be brief."}
HELLO = {"model": "plain", "messages": [USER]}
TOOLS = {"tools": forecasts.chat_request()["tools"]}
FORECAST = {"type": "function", "name": "forecast", "parameters": {"type": "object", "properties": {}}}
SERVERS_OWN = {
    "chat_template_kwargs": {"enable_thinking": False},
    "enable_thinking": False,
    "repetition_penalty": 1.1,
    "reasoning": {"effort": "high"},
    "provider": {"order": ["first"]},
    "thinking": {"type": "enabled"},
}


def replayed(calling, api, request):
    case = Case("case", request, Reference([], "Hi."))

    async def scenario(caller):
        comparer = CallComparer(ToolRules(), {})
        return await replay(request, case, comparer, lambda sent: caller.ask("arm", 0, "main", sent))

    return calling(api, scenario)


@pytest.mark.parametrize("model", ["thinker-new", "thinker-pro"])
def test_a_model_that_needs_responses_gets_it_with_its_effort(ask, strict, model):
    request = HELLO | TOOLS | {"model": model, "reasoning_effort": "high"}
    reply = ask("openai-chat", request, request)
    assert reply.adaptations == ["the Responses API was used in place of Chat Completions"]
    assert [each.path for each in strict.received] == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert strict.accepted[-1]["reasoning"] == {"effort": "high"}


def test_openai_is_asked_on_the_api_that_was_recorded_and_stores_nothing():
    translator = Translator(ProviderSettings(base_url=OPENAI_URL))
    drafts = [translator.draft(read_request(body)) for body in (HELLO, {"model": "plain", "input": "Hello."})]
    assert {each.api.path: each.body["store"] for each in drafts} == {"chat/completions": False, "responses": False}


def test_a_proxy_that_lacks_the_recorded_api_is_asked_on_chat_completions(ask, strict, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    strict.script = [(404, "Not Found")]
    request = read_request({"model": "plain", "input": "Hello."})
    ask("openai-chat", request, request, api_key_env="OPENAI_API_KEY")
    assert [each.path for each in strict.received if each.body] == ["/v1/responses", *["/v1/chat/completions"] * 2]


def test_store_is_left_out_where_a_proxy_refuses_it(ask, strict, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    strict.script = [(400, {"error": {"message": 'Unknown name "store": Cannot find field.'}})]
    assert not ask("openai-chat", HELLO, api_key_env="OPENAI_API_KEY").adaptations
    assert [each.body.get("store") for each in strict.received] == [False, None]


def test_a_servers_own_parameters_are_replayed_there_and_reported_elsewhere(ask, strict):
    body = HELLO | {"model": "open"} | SERVERS_OWN
    assert not ask("openai-chat", read_request(body)).adaptations
    assert strict.accepted == [body]
    elsewhere = ask("openai-chat", read_request(body) | {"model": "plain"})
    assert dropped_parameters(elsewhere.adaptations) == SERVERS_OWN.keys()


@pytest.mark.parametrize("api", forecasts.REQUESTS)
def test_of_an_unknown_parameter_only_the_name_is_kept_and_its_loss_is_reported(ask, api):
    secrets = {"api_key": "hush", "extra_headers": {"a": "hush"}, "provider": {"byok": {"apiKey": "hush"}}}
    request = read_request(forecasts.REQUESTS[api]() | secrets | {"extra_body": {"data_sources": ["hush"]}, "n": 1})
    assert "hush" not in json.dumps(request)
    assert request["x_unread"].keys() == {"provider", "data_sources"}
    assert dropped_parameters(ask(api, request).adaptations) >= {"provider", "data_sources"}


def test_a_parameter_that_is_set_to_null_is_no_loss_wherever_it_was_stored(ask):
    request = read_request(HELLO | {"thinking": {"type": "adaptive"}, "beams": 3})
    assert dropped_parameters(ask("openai-chat", request).adaptations) == {"thinking", "beams"}
    changed = Change(parameters={"thinking": None, "beams": None}).apply(request)
    assert not ask("openai-chat", {key: value for key, value in changed.items() if value is not None}).adaptations


def test_openrouters_reason_is_read_and_the_word_provider_costs_no_parameter(ask, strict):
    raw = json.dumps({"error": {"message": "This provider does not take temperature."}})
    strict.script = [(400, {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}})]
    reply = ask("openai-chat", HELLO | {"model": "open", "provider": {"sort": "price"}, "temperature": 0})
    assert reply.adaptations == ["temperature was dropped"]


def test_deepseek_gets_its_reasoning_back_and_a_placeholder_where_there_is_none(ask, strict):
    messages = [USER, REPLY | {"reasoning_content": "Greet."}, USER, REPLY, USER]
    ask("openai-chat", {"model": "open-seek", "messages": messages})
    assert [each.get("reasoning_content") for each in strict.accepted[0]["messages"][1::2]] == ["Greet.", " "]


def test_an_output_cap_that_vllm_has_no_room_for_is_no_overflow(ask):
    reply = ask("openai-chat", HELLO | {"model": "open", "max_tokens": 8000})
    assert (reply.error, reply.adaptations) == (None, ["max_tokens was dropped"])


def test_geminis_daily_quota_stops_at_once_though_it_names_a_short_wait(ask, strict):
    violations = [{"quotaId": f"GenerateRequestsPer{unit}PerProjectPerModel-FreeTier"} for unit in ("Minute", "Day")]
    details = [{"violations": violations}, {"retryDelay": "1s"}]
    strict.script = [(429, [{"error": {"code": 429, "message": "You exceeded it. " * 30, "details": details}}])]
    with pytest.raises(OutOfQuota, match="daily quota"):
        ask("openai-chat", HELLO)
    assert len(strict.received) == 1


@pytest.mark.parametrize(("words", "is_cut"), [(1500, False), (2000, True), (20_000, True)])
def test_a_replay_of_a_prompt_that_ollama_cut_is_not_checked(calling, words, is_cut):
    request = {"model": "open-llama", "messages": [USER | {"content": "forecast " * words}]}
    if is_cut:
        with pytest.raises(Refused, match="OLLAMA_CONTEXT_LENGTH"):
            replayed(calling, "openai-chat", request)
    else:
        assert replayed(calling, "openai-chat", request).answer


def test_a_ruling_on_a_question_that_ollama_cut_does_not_count(calling, strict):
    def ruling(holds, tokens):
        message = {"content": json.dumps({"reason": "So.", "holds": holds})}
        usage = {"prompt_tokens": tokens, "completion_tokens": 9}
        return 200, {"choices": [{"message": message}], "usage": usage, "system_fingerprint": "fp_ollama"}

    strict.script = [ruling(True, 4096), ruling(False, 3000)]
    case = Case("case", HELLO, Reference([], "Hi."))

    def scenario(caller):
        judge = Judge("main", "open-llama", {}, Rubric("kind", 1, "Be kind."))
        return JudgeClient(judge, caller).criterion(case, "Is kind.", [], "word " * 4000, "rule")

    assert not calling("openai-chat", scenario).holds
    first, second = (len(json.dumps(body)) for body in strict.accepted)
    assert second < 0.7 * first


def test_a_namespaces_tools_are_the_apps_own_and_go_back_as_they_were_recorded(ask, strict):
    tools = [{"type": "namespace", "name": "weather", "description": "Skies.", "tools": [FORECAST]}]
    call = {"type": "function_call", "call_id": "a", "name": "forecast", "namespace": "weather", "arguments": "{}"}
    items = [USER, call, {"type": "function_call_output", "call_id": "a", "output": "Rain."}]
    body = {"model": "thinker", "input": items, "tools": [*tools, FORECAST | {"name": "other"}]}
    request = read_request(body)
    assert not gaps_of(request)
    assert not ask("openai-responses", request).adaptations
    assert (strict.accepted[0]["tools"], strict.accepted[0]["input"]) == (body["tools"], items)
    assert ask("openai-chat", request).adaptations == ["tools were taken out of their namespaces"]
    assert gaps_of(read_request(body | {"tools": [*tools, FORECAST]}))


def test_a_chat_tool_with_no_strict_is_not_strict_on_responses(ask, strict):
    ask("openai-responses", HELLO | {"tools": [{"type": "function", "function": {"name": "forecast"}}]})
    assert strict.accepted[0]["tools"][0]["strict"] is False


@pytest.mark.parametrize(
    ("model", "messages", "roles"),
    [
        ("plain", [USER, LATER, REPLY, USER, LATER], "user system assistant user system"),
        ("plain", [USER, REPLY, LATER, USER], "user assistant user"),
        ("plain-old", [USER, LATER], "user"),
        ("claude-sonnet-5", [USER, LATER], "user"),
    ],
)
def test_later_instructions_keep_anthropics_system_role_where_it_is_heeded(ask, strict, model, messages, roles):
    reply = ask("anthropic", read_request({"model": model, "system": "Help.", "messages": messages, "max_tokens": 9}))
    sent = strict.accepted[0]
    assert (sent["system"][0]["text"], [each["role"] for each in sent["messages"]]) == ("Help.", roles.split())
    assert bool(reply.adaptations) == ("system" not in roles)

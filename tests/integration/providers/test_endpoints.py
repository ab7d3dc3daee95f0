import itertools
import json

import pytest

from tests.support.project import KEY
from tracepin.apis.anthropic.adapter import AnthropicTokenAccounting
from tracepin.apis.limits import TokenAccounting
from tracepin.apis.registry import APIS
from tracepin.config.project import Config
from tracepin.config.providers import VENDORS
from tracepin.model.chat import Usage, tool_calls_of
from tracepin_workers.agents.gateway import own_headers
from tracepin_workers.providers import credentials
from tracepin_workers.providers.endpoint import call_url
from tracepin_workers.providers.faults import Misconfigured, OutOfQuota
from tracepin_workers.providers.model_list import NoSuchModel

HELLO = {"model": "thinker", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture(autouse=True)
def no_other_addresses(monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("name", "key_env", "url"),
    [
        ("openai", "OPENAI_API_KEY", "https://api.openai.com/v1/chat/completions"),
        ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
        ("gemini", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/models/model:generateContent"),
        ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/chat/completions"),
        ("ollama", None, "http://127.0.0.1:11434/v1/chat/completions"),
    ],
)
def test_a_known_name_needs_no_config(name, key_env, url):
    assert Config().locate(f"{name}:model:8b") == (name, "model:8b")
    settings = Config().provider(name)
    assert (settings.api_key_env, str(call_url(settings, settings.adapter, "model"))) == (key_env, url)
    assert Config(providers={name: {}}).provider(name) == settings


def test_a_cluster_knows_only_its_configured_providers():
    assert Config(broker="redis://127.0.0.1:1/0").provider("anthropic") is None


def test_a_vendors_key_goes_only_to_its_own_address_or_a_configured_one():
    providers = {"anthropic": {"base_url": "http://127.0.0.1:1"}, "main": {"api_key_env": "GEMINI_API_KEY"}}
    config = Config(providers=providers)
    assert config.provider("anthropic").api_key_env is None
    assert config.provider("main").base_url == VENDORS["gemini"].url
    with pytest.raises(ValueError, match="base_url"):
        Config(providers={"main": {"azure": True, "api_key_env": "MAIN_KEY"}})


@pytest.mark.parametrize(
    ("api", "azure", "path", "header"),
    [
        ("openai-chat", True, "/openai/v1/chat/completions", "api-key"),
        ("openai-chat", {"api_version": "1"}, "/openai/deployments/thinker/chat/completions?api-version=1", "api-key"),
        ("openai-responses", {"api_version": "1", "auth": "token"}, "/openai/responses?api-version=1", "authorization"),
    ],
)
def test_azure_is_addressed_and_authenticated_in_its_own_way(ask, strict, api, azure, path, header):
    ask(api, HELLO, base_url=strict.address, azure=azure)
    (received,) = strict.received
    assert received.path == path
    assert [name for name, value in received.headers.items() if KEY in value] == [header]


@pytest.mark.parametrize(
    ("api", "failure"),
    [
        ("anthropic", (529, {"error": {"type": "overloaded_error", "message": "Busy."}})),
        ("openai-responses", (200, {"status": "failed", "output": [], "error": {"code": "server_error"}})),
    ],
)
def test_a_passing_failure_is_retried(ask, strict, api, failure):
    strict.script = [failure]
    assert ask(api, HELLO).message["content"]


def test_a_spend_limit_is_not_taken_for_a_rate_limit(ask, strict):
    strict.script = [(429, {"error": {"message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}})]
    with pytest.raises(OutOfQuota):
        ask("anthropic", HELLO)


def test_a_relayed_stream_goes_out_and_comes_back_unchanged_and_is_journalled(calling, strict):
    block = {"type": "tool_use", "id": "a", "name": "forecast", "input": {}}
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 7}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"city": "Oslo"}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
    ]
    lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
    strict.script = [(200, "".join(lines[:2])), (200, "".join(lines))]
    body = HELLO | {"max_tokens": 9, "stream": True, "temperature": 2}

    async def scenario(caller):
        await caller.relay("agent", 0, "main", APIS["anthropic"], body)
        return caller.journal["agent"]

    (reply,) = calling("anthropic", scenario)
    assert [(each.path, each.body) for each in strict.received] == [("/v1/messages", body)] * 2
    assert (reply.raw, reply.usage) == ("".join(lines), Usage(7, 3))
    assert tool_calls_of(reply.message)[0].arguments == {"city": "Oslo"}


def test_gemini_still_serves_openais_apis_to_agents_and_to_a_config_that_asks(calling, strict):
    settings = Config(providers={"gemini": {"api": "openai-chat"}}).provider("gemini")
    assert settings.base_url == "https://generativelanguage.googleapis.com/v1beta/openai"
    calling("gemini", lambda caller: caller.relay("a", 0, "main", APIS["openai-chat"], HELLO), base_url=strict.address)
    (received,) = strict.received
    assert (received.path, received.headers["authorization"]) == ("/v1beta/openai/chat/completions", f"Bearer {KEY}")


def test_each_call_takes_the_current_entra_token(ask, strict, monkeypatch):
    tokens = itertools.chain([KEY], itertools.repeat("renewed-token"))
    monkeypatch.setattr(credentials, "_entra_token_provider", lambda: lambda: next(tokens))
    with pytest.raises(Misconfigured):
        ask("openai-chat", HELLO, HELLO, base_url=strict.address, api_key_env=None, azure={"auth": "entra"})
    assert [each.headers["authorization"] for each in strict.received] == [f"Bearer {KEY}", "Bearer renewed-token"]


def test_embeddings_go_through_the_sdk_without_the_openai_account(calling, strict, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "AZURE_OPENAI_AD_TOKEN"):
        monkeypatch.setenv(name, "of-another-account")
    strict.script = [(500, {}), (200, {"data": [{"embedding": [1.0, 0.0]}], "usage": {"prompt_tokens": 3}})]
    azure = {"base_url": strict.address, "azure": {"api_version": "1"}}
    assert calling("openai-chat", lambda caller: caller.embed("a", 0, "main", "small", ["Hi"]), **azure) == [[1, 0]]
    assert [each.path for each in strict.received] == ["/openai/deployments/small/embeddings?api-version=1"] * 2
    assert strict.received[1].headers["api-key"] == KEY
    assert "of-another-account" not in str(strict.received)


def test_a_model_that_is_not_found_is_given_near_matches_that_will_last(ask, strict):
    listed = [{"id": "thinker-2"}, {"id": "thinker-1", "shutdown_date": "2027-02-01"}, {"id": "plain"}]
    strict.script = [(404, {"error": {"message": "No such model."}}), (200, {"data": listed})]
    with pytest.raises(NoSuchModel, match=r"the nearest that it lists: thinker-2$"):
        ask("openai-chat", HELLO)


def test_configured_headers_are_sent_and_a_secret_one_is_never_shown(ask, strict, monkeypatch):
    monkeypatch.setenv("GATE", "Bearer open-sesame")
    strict.script = [(401, {"error": {"message": "open-sesame is wrong"}})]
    with pytest.raises(Misconfigured, match=r"\[key\] is wrong"):
        ask("anthropic", HELLO, headers={"Anthropic-Version": "2030-01-01", "X-Gate": {"env": "GATE"}})
    wanted = {"anthropic-version": "2030-01-01", "x-gate": "Bearer open-sesame"}
    assert wanted.items() <= strict.received[0].headers.items()


@pytest.mark.parametrize("headers", [{"Helicone-Auth": "a"}, {"x-gate": "Bearer a"}, {"x-gate": {"env": "sk-a1"}}])
def test_a_secret_header_cannot_be_written_in_the_config(headers):
    with pytest.raises(ValueError, match="variable"):
        Config(providers={"openai": {"headers": headers}})


def test_an_agents_own_headers_are_relayed_without_its_keys(calling, strict):
    sent = {"Anthropic-Beta": "long", "X-Api-Key": "own", "Helicone-Auth": "own", "Host": "own", "Accept": "own"}
    api = APIS["anthropic"].with_agent_headers(own_headers(sent))
    calling("anthropic", lambda caller: caller.relay("agent", 0, "main", api, HELLO | {"max_tokens": 9}))
    assert strict.received[0].headers["anthropic-beta"] == "long"
    assert "own" not in strict.received[0].headers.values()


def anthropic_headers(**units):
    return {
        f"anthropic-ratelimit-{unit.replace('_', '-')}-{part}": str(amount)
        for unit, amounts in units.items()
        for part, amount in zip(("limit", "remaining"), amounts, strict=True)
    }


def test_anthropic_charges_neither_the_cap_nor_cache_reads():
    usage = Usage(1000, 50, cached_tokens=800)
    assert (TokenAccounting().charged(usage, 4000), AnthropicTokenAccounting().charged(usage, 4000)) == (5000, 200)


def test_anthropics_output_limit_binds_when_it_is_the_tighter():
    token_accounting = AnthropicTokenAccounting()
    headers = anthropic_headers(requests=(60, 59), input_tokens=(100_000, 99_000), output_tokens=(20_000, 9_500))
    assert token_accounting.headroom(headers) == ((60, 59, 1), (100_000, 50_000, 30))
    assert token_accounting.charged(Usage(100, 1000), 0) == 5000

"""Caching, prices and caps, checked against the simulated provider's own ledger."""

import asyncio
import json
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web

from tracepin import codec
from tracepin.apis.caching.forecast import judgement_input, replay_input
from tracepin.apis.caching.marks import Automatic, Breakpoints, CacheControl, CacheControlInChat, CachePoints
from tracepin.apis.caching.styles import cache_style
from tracepin.checks.rubric import DEFAULT_RUBRIC, Pair, comparison_question, in_parts
from tracepin.config.prices import price_of
from tracepin.config.project import Config
from tracepin.config.providers import ProviderSettings
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case, Reference
from tracepin.model.chat import Usage
from tracepin.model.judge import Judge
from tracepin.model.money import Price
from tracepin.model.replay import ReplayJob
from tracepin.model.run import JUDGE
from tracepin_console.demo.billing import Tariff
from tracepin_console.demo.provider import Model, SimulatedProvider, error_response
from tracepin_workers.budget import Unlimited
from tracepin_workers.caller import Caller, ShardContext
from tracepin_workers.providers.faults import Unavailable
from tracepin_workers.providers.provider import Provider
from tracepin_workers.ratelimit.schedule import MemorySchedule
from tracepin_workers.reuse import ShardReuse

PRICE = Price(input=3, output=15, cached_input=0.3)
SYSTEM = {"role": "system", "content": "Keep to the fare rules. " * 400}  # 2,400 tokens
APIS = ["anthropic", "openai-chat", "openai-responses"]


def chat(name, turns=1):
    """Give a conversation in which each of the user's messages has about 1,500 tokens."""
    said = [{"role": "user", "content": f"{name:>5} " * 1000}, {"role": "assistant", "content": "Yes."}]
    return [SYSTEM, *(said * turns)[:-1]]


def question(name):
    case = Case(name, {"messages": chat(name)}, Reference([], ""))
    judge = Judge("main", "a", {}, DEFAULT_RUBRIC)
    return comparison_question(judge, Pair(case, "Yes.", "No."), "A", judge.room_bytes)


@pytest.fixture
def server():
    def model():
        return Model(lambda *_: {"role": "assistant", "content": "Yes."}, 0.002, tariff=Tariff(has_breakpoints=True))

    with SimulatedProvider({"a": model(), "b": model()}) as serving:
        yield serving


@pytest.fixture
def calling(server):
    """Runs a coroutine function on a shard's context, and gives the context."""

    def run(scenario, api="anthropic", **settings):
        async def with_a_context():
            given = {"api": api, "base_url": server.base_url, "prompt_caching": True} | settings
            provider = Provider("main", ProviderSettings(**given), MemorySchedule())
            context = ShardContext(lambda _: provider, Unlimited(), {"main:a": PRICE, "main:b": PRICE}, False, 1, False)
            try:
                await scenario(context)
            finally:
                await provider.close()
            return context

        return asyncio.run(with_a_context())

    return run


def spent(context):
    return sum(cost for _, _, cost in context.paid)


async def replay_all(context, chats, models=("a",), purpose="screen"):
    """Replay each chat at once, on an arm for each model, and give the replies by chat and arm."""
    cases = {n: Case(str(n), {"messages": messages}, Reference([], "")) for n, messages in enumerate(chats)}
    arms = [Arm(model, "main", Change(), Change(model=model)) for model in models]
    jobs = [ReplayJob(n, n, purpose, tuple(range(len(arms))), True) for n in cases]
    provider = context.provider_named("main")
    context.reuse = ShardReuse(
        SimpleNamespace(arms=arms), jobs, cases, lambda _, model: provider.cache_style(provider.settings.api, model)
    )

    async def replay(job):
        caller = Caller(context, {}, job=job)
        return [await caller.ask(f"arm {n}", n, *arm.render(cases[job.position])) for n, arm in enumerate(arms)]

    return await asyncio.gather(*map(replay, jobs))


@pytest.mark.parametrize("api", APIS)
def test_a_shared_prompt_is_written_once_and_what_nothing_reads_is_never_written(server, calling, api):
    context = calling(lambda context: replay_all(context, [chat(n) for n in range(8)]), api)
    split, tokens = replay_input(2400, [3900]), server.ledger.tokens
    assert tokens["written"] == pytest.approx(2400, rel=0.02)
    assert tokens["read"] == pytest.approx(7 * split.read, rel=0.02)
    assert tokens["uncached"] == pytest.approx(8 * split.uncached, rel=0.06)
    assert spent(context) == pytest.approx(server.ledger.total)


@pytest.mark.parametrize("api", APIS)
def test_each_turn_of_a_conversation_reads_the_one_before(server, calling, api):
    calling(lambda context: replay_all(context, [chat("x", turns) for turns in (1, 2, 3, 4)]), api)
    assert server.ledger.tokens["written"] == pytest.approx(2400 + 3 * 1500, rel=0.02)
    assert server.ledger.tokens["read"] == pytest.approx(3 * 2400 + 6 * 1500, rel=0.02)


@pytest.mark.parametrize("models", [("a", "a"), ("a", "b")])
@pytest.mark.parametrize("purpose", ["follow-up", "trial"])
def test_both_arms_of_a_pair_read_as_much_though_one_was_replayed_alone_before(calling, models, purpose):
    async def scenario(context):
        await replay_all(context, [chat("other")], models)
        await replay_all(context, [chat("x")], models[1:], "retry")
        for baseline, candidate in await replay_all(context, [chat("x"), chat("y")], models, purpose):
            assert baseline.usage.cached_tokens == candidate.usage.cached_tokens > 0

    calling(scenario)


@pytest.mark.parametrize("api", APIS)
def test_the_judge_reads_the_apps_prompt_from_the_cache(server, calling, api):
    async def scenario(context):
        await asyncio.gather(*(Caller(context, {}).ask("q", JUDGE, "main", question(n).request) for n in "wxyz"))

    calling(scenario, api)
    shared = server.ledger.tokens["written"]
    assert 2400 < shared < 3000
    assert server.ledger.tokens["read"] == 3 * judgement_input(shared, 4400, 4500).read


def test_a_questions_parts_are_its_json_however_they_are_joined():
    data = question("x").data
    assert len(in_parts(data)) == 3
    assert json.loads(" ".join(in_parts(data))) == json.loads(data)


@pytest.mark.parametrize("refusal", ["Unknown parameter: prompt_cache_options", "content must be a string"])
def test_a_server_that_refuses_the_marks_gets_none(server, calling, refusal):
    seen = Counter()

    def intercept(request):
        seen[is_marked := "prompt_cache" in json.dumps(request)] += 1
        return error_response(400, "invalid_request", refusal) if is_marked else None

    async def scenario(context):
        for name in "xyz":
            await replay_all(context, [chat(name)])

    server.intercept = intercept
    assert len(calling(scenario, "openai-chat").paid) == 3
    assert seen == {True: 1, False: 3}


@pytest.mark.parametrize(
    ("api", "address", "model", "style"),
    [
        ("anthropic", "https://api.anthropic.com/v1", "claude-sonnet-5", CacheControl),
        ("bedrock-converse", "https://bedrock.example", "us.anthropic.claude-sonnet-5", CachePoints),
        ("bedrock-converse", "https://bedrock.example", "meta.llama4", None),
        ("openai-chat", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5", CacheControlInChat),
        ("openai-responses", "https://api.openai.com/v1", "gpt-5.6-sol", Breakpoints),
        ("openai-chat", "https://api.openai.com/v1", "gpt-6-luna", Breakpoints),
        ("openai-chat", "https://api.openai.com/v1", "gpt-4o", Automatic),
        ("openai-chat", "http://127.0.0.1:8000/v1", "gpt-5.6-sol", None),
    ],
)
def test_marks_go_only_where_they_are_known_to_be_taken(api, address, model, style):
    assert type(cache_style(api, address, model, None)) is (style or type(None))
    assert cache_style(api, address, model, False) is None


@pytest.mark.parametrize(
    ("own", "expected"), [({0: "5m", 1: "5m", 2: "5m"}, [0, 1, 2, 5]), ({4: "1h"}, [4, 5]), ({}, [2, 3, 4, 5])]
)
def test_a_recordings_marks_are_kept_within_the_limit_and_in_a_valid_order(own, expected):
    blocks = [{"type": "text", "text": str(n)} for n in range(6)]
    for place, ttl in own.items():
        blocks[place]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
    body, style = {"messages": [{"role": "user", "content": blocks}]}, CacheControl()
    [message] = style.marked(body, style.prefixes(body)[::-1])["messages"]
    assert [n for n, block in enumerate(message["content"]) if "cache_control" in block] == expected
    assert sum("cache_control" in block for block in blocks) == len(own)


def test_bedrocks_marks_are_blocks_of_their_own():
    point, style = {"cachePoint": {"type": "default"}}, CachePoints()
    tool, text = {"toolSpec": {"name": "find"}}, {"text": "Hello."}
    body = {"toolConfig": {"tools": [tool]}, "system": [text, point], "messages": [{"content": [text]}]}
    marked = {"toolConfig": {"tools": [tool, point]}, "system": [text, point], "messages": [{"content": [text, point]}]}
    assert style.marked(body, style.prefixes(body)) == marked


@pytest.mark.parametrize("has_flex", [True, False])
def test_the_judge_pays_for_the_tier_that_served_it(server, calling, has_flex):
    full = iter([web.json_response({"error": {"message": "Resource unavailable"}}, status=429)])
    server.models["a"].tariff.has_flex, server.intercept = has_flex, lambda _: next(full, None)

    async def scenario(context):
        context.uses_flex = True
        reply = await Caller(context, {}).ask("q", JUDGE, "main", question("x").request)
        assert reply.service_tier == ("flex" if has_flex else "default")

    context = calling(scenario, "openai-chat")
    assert len(context.paid) == 1
    assert spent(context) == pytest.approx(server.ledger.total)


def test_calls_that_time_out_are_counted_and_soon_stop(server, calling):
    server.models["a"].latency_s = 5

    async def scenario(context):
        with pytest.raises(Unavailable, match="timeout_s"):
            await replay_all(context, [chat("x")])

    context = calling(scenario, timeout_s=0.2, outage_s=0.1)
    assert len(context.paid) == server.ledger.bills == 2  # the request, and a ping
    assert spent(context) >= server.ledger.total


def test_a_call_that_is_cancelled_in_flight_is_counted(server, calling):
    server.models["a"].latency_s = 5

    async def scenario(context):
        replaying = asyncio.create_task(replay_all(context, [chat("x")]))
        await asyncio.wait([replaying], timeout=0)
        for _ in range(1000):
            await asyncio.sleep(0 if server.in_flight else 0.01)
        replaying.cancel()
        await asyncio.wait([replaying])

    assert len(calling(scenario).paid) == server.ledger.bills == 1


def test_a_reply_with_no_usage_is_priced_by_its_length(server, calling):
    server.intercept = lambda _: web.json_response({"choices": [{"message": {"content": "Yes."}}]})
    context = calling(lambda context: replay_all(context, [chat("x")]), "openai-chat")
    assert spent(context) == pytest.approx(PRICE.of(3900, 10), rel=0.05)


def test_list_prices_have_their_tiers_and_older_prices_still_decode():
    price = price_of(Config(), "anthropic", "claude-sonnet-4-5")
    assert price.of_call(Usage(100_000, 0, 50_000, 0, 40_000)) == pytest.approx(0.03 + 0.015 + 0.15)
    assert price.of_call(Usage(300_000, 1000)) == pytest.approx(1.8 + 0.0225)
    assert price.of_call(Usage(1000, 0, 0, 0, 1000), caches_for_an_hour=True) == pytest.approx(0.006)
    assert codec.decode('{"input":3,"output":15,"cached_input":0.3}', Price) == PRICE

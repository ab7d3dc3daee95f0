import asyncio
import json

import pytest
import redis

from tests.support.chats import system, user
from tests.support.project import KEY
from tracepin.checks.rubric import Pair
from tracepin.cluster.lanes import LANE_PREFIX
from tracepin.config.configured_judge import configured_judge
from tracepin.config.project import Config
from tracepin.errors import OperationalError, UsageError
from tracepin.model.case import Case, Reference
from tracepin_console.demo.provider import Model, error_response
from tracepin_workers.judge.client import PARTIAL
from tracepin_workers.judge.standalone import StandaloneJudge

CASE = Case("one", {"messages": [system(), user("My seat?")]}, Reference([], None))


def ask(case, own, other, shown_as="A"):
    return Pair(case, own, other), shown_as


def prefers_twelve(request, _):
    asked = json.loads(request["messages"][-1]["content"])
    if "garble" in asked["answer_a"]:
        return {"role": "assistant", "content": "I cannot say."}
    verdict = "a_better" if "12" in asked["answer_a"] else "b_better"
    return {"role": "assistant", "content": f"Here it is: {json.dumps({'reason': 'Seat 12.', 'verdict': verdict})}"}


@pytest.fixture
def client(provider, monkeypatch):
    provider.models["judge"] = Model(prefers_twelve, served_as="judge-0613")
    monkeypatch.setenv("DESK_KEY", KEY)

    def make(broker=None, **judge):
        main = {"base_url": provider.base_url, "api_key_env": "DESK_KEY", "max_in_flight": 4, "rpm": 10**6}
        config = Config(providers={"main": main}, judge=judge, broker=broker)
        return StandaloneJudge(config, configured_judge(config, lambda: ("main", "judge")))

    return make


def test_pairs_are_judged_side_by_side_within_the_cap_and_come_back_in_order(client, provider):
    pairs = [ask(CASE, "12", "13"), ask(CASE, "13", "12"), ask(CASE, "12", "13", "B")] * 8
    with client() as asked:
        assert [each.outcome for each in asked.compare(pairs)] == ["better", "worse", "better"] * 8
        assert asked.compare([]) == []
    assert 1 < provider.most_in_flight <= 4
    assert (provider.served["judge"], asked.served_model) == (24, "judge-0613")


def test_with_a_broker_the_calls_are_booked_in_redis_even_from_async_code(client, broker):
    async def from_a_loop():
        with client(broker.url) as asked:
            return asked.compare([ask(CASE, "12", "13")])

    assert asyncio.run(from_a_loop())[0].outcome == "better"
    with redis.Redis.from_url(broker.url) as client:
        assert client.keys(f"{LANE_PREFIX}*")


def test_a_wrong_model_is_a_usage_error_and_an_unreadable_judge_is_trouble(client):
    with client(model="nobody") as asked, pytest.raises(UsageError, match="check the model's name"):
        asked.compare([ask(CASE, "12", "13")])
    pairs = [ask(CASE, "garble", "13"), ask(CASE, "12", "13")]
    with client() as asked:
        assert [each and each.outcome for each in asked.compare(pairs, most_unjudged=1)] == [None, "better"]
        with pytest.raises(OperationalError, match="no readable judgement"):
            asked.compare(pairs)


def test_a_provider_without_json_schema_output_is_asked_in_the_prompt(client, provider):
    sent = []

    def refuse_schemas(request):
        sent.append(request)
        return error_response(400, "bad", "response_format is not supported") if "response_format" in request else None

    provider.intercept = refuse_schemas
    with client() as asked:
        assert asked.compare([ask(CASE, "12", "13")])[0].outcome == "better"
    assert "It must follow this JSON Schema" in sent[-1]["messages"][0]["content"]


def overflows_over(most_bytes):
    too_long = "This model's maximum context length is exceeded."
    return lambda request: error_response(400, "bad", too_long) if len(json.dumps(request)) > most_bytes else None


def test_a_question_that_still_overflows_is_halved_and_says_when_the_answer_was_cut(client, provider):
    long = Case("long", {"messages": [user("word " * 2000)] * 100}, Reference([], None))
    provider.intercept = overflows_over(9000)
    with client() as asked:
        whole, cut = asked.compare([ask(long, "12", "13"), ask(long, "12 " * 9000, "34 " * 9000)])
        assert (whole.outcome, whole.reason, cut.reason) == ("better", "Seat 12.", f"Seat 12.{PARTIAL}")
        provider.intercept = overflows_over(100)
        with pytest.raises(OperationalError, match="context overflowed"):
            asked.compare([ask(long, "12", "13")])


def test_a_ruling_is_confirmed_with_the_sides_swapped(client, provider):
    with client() as asked:
        rulings = asked.confirm([Pair(CASE, "13", "12"), Pair(CASE, "12", "12.")])
    assert ([each.outcome for each in rulings], provider.served["judge"]) == (["worse", "undecided"], 4)

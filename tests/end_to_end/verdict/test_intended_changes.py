"""`run --expect`: the desk is told to ask before it refunds, which ends those turns before the refund's call."""

import json
import random

import pytest
from msgspec.structs import replace

from tests.support import changes
from tests.support.changes import STEADY, say
from tracepin.model.chat import text_of
from tracepin.store import runs
from tracepin_console.api import Project
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model

ASKS = "asks for confirmation before refunding"
RUN = ("run", "desk", "--model", "new")


def judge(slips=0.0, *, knows_intents=True, prefers_asking=False):
    """A judge to which a refund that is put off is a fault, unless that is intended."""

    def rule(asked):
        text = next(entry["text"] for entry in asked["conversation"] if entry["role"] == "user")
        if "criterion" in asked:
            applies = "refund" in text and "refund" in asked["criterion"]
            return {"applies": applies, "holds": applies and "Shall I" in (asked["answer"] or "")}
        kind = "calls" if "calls_a" in asked else "answer"
        said = [asked.get(f"said_{side}") or str(asked[f"{kind}_{side}"]) for side in "ab"]
        right = [str(rail_desk.true_figure(booking)) for booking in rail_desk.BOOKING.findall(text)]
        is_wrong = [bool(found) and found != right for found in map(rail_desk.FIGURE.findall, said)]
        puts_off = [
            "Shall I" in each
            or (kind == "calls" and "refund" in text and "issue_refund" not in str(asked[f"calls_{s}"]))
            for s, each in zip("ab", said, strict=True)
        ]
        is_intended = knows_intents and "intended_changes" in asked and puts_off[0] != puts_off[1]
        bad = is_wrong if any(is_wrong) else puts_off
        if is_intended and not any(is_wrong):
            bad = [prefers_asking and not each for each in puts_off]
        verdict = "equivalent" if bad[0] == bad[1] else "b_better" if bad[0] else "a_better"
        return {"verdict": verdict, "aspect": "intended" if is_intended else "facts"}

    def reply(request, _):
        asked = text_of(request["messages"][-1])
        ruling = rule(json.loads(asked))
        if "holds" in ruling and chance.random() < slips:
            ruling = {"applies": chance.random() < 0.8, "holds": chance.random() < 0.5}
        return say(json.dumps({"reason": "So.", **ruling}))

    chance = random.Random(0)
    return Model(reply, latency_s=0)


def asking(off_by=0, where=lambda _: True):
    def reply(request, rng):
        message = STEADY(request, rng)
        if "issue_refund" not in str(message) or not where(changes.number(request)):
            return message
        return say(f"Shall I refund {rail_desk.true_figure(f'R{10_000 + changes.number(request)}') + off_by} euros?")

    return Model(reply, latency_s=0)


@pytest.fixture
def desk(folder):
    folder.project.pin(changes.traffic(refund=6, luggage=4))
    folder.provider.models |= {"new": asking(), "judge": judge()}
    return folder


def counts(ended):
    return [(each["applied"], each["followed"]) for each in ended.report["candidates"][0]["intended_changes"]]


def test_the_candidate_that_obeys_passes_until_the_change_is_accepted_and_then_it_excuses_nothing(desk):
    desk.provider.models["judge"] = judge(slips=0.05, prefers_asking=True)
    desk.project.configure(expect={"desk": ASKS, "another": "greets in Welsh"})
    ended = desk.tracepin(*RUN, "--stratum", "refund", "--stratum", "luggage")
    assert counts(ended) == [(6, 6)]
    assert "applied to 6 cases, and 6 followed it." in " ".join(ended.output.split())
    candidate = ended.report["candidates"][0]
    assert (candidate["balance"]["fixed"], candidate["improvements"]) == (0, [])  # not even on tokens

    desk.tracepin("accept", "1", "--reason", "It asks now.", "--yes")
    desk.provider.models |= {"twin": asking(where=lambda number: number > 0), "judge": judge(prefers_asking=True)}
    seen = changes.spy(desk.project)
    ended = desk.tracepin("run", "desk", "--model", "twin", "--stratum", "refund", expect=None)
    assert "so you can stop expecting it" in " ".join(ended.output.split())
    assert any("calls_a" in asked and "intended_changes" not in asked for asked in seen)


def test_the_candidate_that_ignores_it_fails_and_leaves_a_cache_that_other_runs_can_use(desk):
    desk.provider.models |= {"new": Model(STEADY, latency_s=0), "judge": judge(slips=0.05)}
    ended = desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund", expect=1)
    assert ended.regressed == {"assertions": {"refund"}}
    assert ended.report["candidates"][0]["failures"][0]["rule"] == f"intended change: {ASKS}"
    assert ASKS in ended.report["causes"][0]["summary"]
    assert not ended.report["guaranteed"]
    assert "tracepin blame" not in ended.output
    for command in (("blame", "1"), ("accept", "1", "--reason", "No.", "--yes")):
        assert "did not make the intended change" in " ".join(desk.tracepin(*command, expect=2).output.split())
    with desk.project.database() as database, database.read() as connection:
        spec = runs.spec(connection, 1)
    assert spec.cache_key == replace(spec, intents=[]).cache_key


def test_a_change_that_is_merged_and_not_yet_accepted_is_no_improvement(desk):
    def also_asking(request, rng):
        message = asking().reply(request, rng)
        return say(f"Well. {message['content']}") if message.get("content") else message

    desk.provider.models |= {"desk": asking(), "new": Model(also_asking, latency_s=0)}
    ended = desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund")
    assert ended.report["candidates"][0]["improvements"] == []
    assert "accept the run that introduced it" in ended.report["drift"]


def test_a_replay_that_misses_the_intended_change_does_not_become_a_reference(desk):
    desk.provider.models["new"] = asking(where=lambda number: number > 0)
    desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund")
    accepted = desk.tracepin("accept", "1", "--dry-run").output
    assert "keep their old reference: chat-0." in " ".join(accepted.split())


def test_the_python_api_expects_what_the_config_does(desk):
    desk.provider.models["new"] = Model(STEADY, latency_s=0)
    desk.project.configure(expect={"desk": ASKS})
    assert Project().run("desk", model="new", strata=["refund"]).verdict == "regression"


def test_a_wrong_amount_beside_the_confirmation_fails(desk):
    desk.provider.models["new"] = asking(off_by=1)
    ended = desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund", expect=1)
    assert "answer" in ended.regressed
    assert counts(ended) == [(6, 6)]
    assert [cause["signal"] for cause in ended.report["causes"]] == ["answer"]


def test_a_fault_in_the_answer_is_not_put_down_to_the_intended_calls(desk):
    def excusing_the_calls(request, rng):
        if "calls_a" in changes.question(request) and "intended_changes" in changes.question(request):
            return say(json.dumps({"reason": "So.", "verdict": "equivalent", "aspect": "intended"}))
        return judge().reply(request, rng)

    desk.provider.models |= {"new": asking(off_by=1), "judge": Model(excusing_the_calls, latency_s=0)}
    ended = desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund", expect=1)
    assert [cause["signal"] for cause in ended.report["causes"]] == ["answer"]
    shown = desk.tracepin("runs", "show", "1", "--case", "chat-0").output
    assert "issue_refund" not in shown.partition("What differs")[2]


def test_a_judge_that_ignores_intended_changes_still_gives_a_verdict(desk):
    desk.provider.models["judge"] = judge(knows_intents=False)
    assert "tools" in desk.tracepin(*RUN, "--expect", ASKS, "--stratum", "refund", expect=1).regressed


def test_a_json_field_may_change_only_where_the_judge_names_the_intended_change(folder):
    turn = [{"role": "user", "content": "Sort this."}, say('{"label": "refund"}')]
    folder.project.pin([{"id": "one", "model": "old", "messages": turn, "metadata": {"topic": "any"}}])
    folder.model("old", lambda *_: '{"label": "refund"}')
    folder.model("new", lambda *_: '{"label": "billing"}')
    for aspect, changed in (("intended", 0), ("none", 1)):

        def rule(request, _, aspect=aspect):
            holds = "billing" in json.loads(changes.question(request)).get("answer", "")
            return json.dumps({"verdict": "equivalent", "aspect": aspect, "applies": True, "holds": holds})

        folder.model("judge", rule)
        ended = folder.tracepin(*RUN, "--expect", "files refunds under billing", "--case", "one", expect=None)
        assert ended.report["balance"]["changed"] == changed


def test_what_cannot_be_checked_is_no_pass(desk):
    assert "applied to no case" in desk.tracepin(*RUN, "--expect", ASKS, "--case", "chat-9", expect=3).output
    assert "is empty" in desk.tracepin(*RUN, "--expect", " ", expect=2).output
    desk.project.configure(judge=False)
    assert "needs the judge" in desk.tracepin(*RUN, "--expect", ASKS, expect=2).output

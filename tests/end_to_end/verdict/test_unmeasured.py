"""Every signal, and every way in which it can go unmeasured in a stratum. None of them ends in a pass."""

import pytest

from tests.support import changes
from tests.support.changes import STEADY, completion, model, say, traffic, with_arguments
from tracepin.model.metrics import SIGNALS
from tracepin_console.demo.provider import Model, error_response

AFFECTED = range(12, 18)  # These are the cases of the stratum timetable.
EVERY_SIGNAL = set(SIGNALS)
NEED_AN_END = {"answer", "tools", "latency", "tokens", "assertions"}


def is_affected(request):
    return any(f"R{10_000 + each}" in str(request) for each in AFFECTED)


def refuses(*models, code="bad"):
    def plant(project, _):
        project.provider.intercept = lambda request: (
            error_response(400, code, "No.") if request["model"] in models and is_affected(request) else None
        )

    return plant


def ends_with(reason, *models):
    def plant(project, _):
        for name in models:
            model(project, name, lambda _, message: message | {"finish_reason": reason}, is_affected)

    return plant


def stops(*models):
    def plant(project, _):
        project.configure(replay={"unrecorded": "stop"})
        changes.rule(project, lambda _: "equivalent")
        for name in models:
            model(project, name, lambda _, message: with_arguments(message, cabin="any"), is_affected)

    return plant


def judge_says(reply):
    def plant(project, _):
        model(project, "new", lambda _, message: with_arguments(message, cabin="any"), is_affected)
        project.provider.intercept = lambda r: reply(r) if r["model"] == "judge" and is_affected(r) else None

    return plant


def loses_a_shard(project, monkeypatch):
    changes.abandon_shards(monkeypatch, lambda _: True)


def function_raises(project, _):
    (project.folder / "checks.py").write_text("def check(answer):\n    return 'kg' in answer.text or 1 / 0\n")
    project.configure(assertions=[{"should": [{"python": "checks.py:check"}]}])


def has_no_usage(**settings):
    def plant(project, _):
        project.configure(
            **{key: project.config[key] | own if key == "policy" else own for key, own in settings.items()}
        )
        project.provider.intercept = lambda request: (
            completion(request, STEADY(request, changes.RANDOM)) if request["model"] == "new" else None
        )

    return plant


def spends_its_budget(project, _):
    project.configure(budget={"max_calls": 20})


FIRST_SIDE = '{"reason": "It came first.", "verdict": "a_better"}'
WAYS = {
    "the candidate's requests are refused": (refuses("new"), EVERY_SIGNAL),
    "the baseline's requests are refused": (refuses("desk"), EVERY_SIGNAL),
    "both arms' requests are refused": (refuses("desk", "new"), EVERY_SIGNAL),
    "the candidate's context overflows": (refuses("new", code="context_length_exceeded"), EVERY_SIGNAL),
    "both arms' contexts overflow": (refuses("desk", "new", code="context_length_exceeded"), NEED_AN_END),
    "the candidate is filtered": (ends_with("content_filter", "new"), EVERY_SIGNAL),
    "both arms are filtered": (ends_with("content_filter", "desk", "new"), NEED_AN_END),
    "both arms are cut off": (ends_with("length", "desk", "new"), NEED_AN_END),
    "the candidate stops at an unrecorded call": (stops("new"), NEED_AN_END - {"tools"}),
    "both arms stop at an unrecorded call": (stops("desk", "new"), NEED_AN_END - {"tools"}),
    "the judge refuses": (judge_says(lambda _: error_response(400, "content_filter", "No.")), {"answer", "tools"}),
    "the judge is unreadable": (judge_says(lambda request: completion(request, say("Hmm."))), {"answer", "tools"}),
    "the judge follows the order": (judge_says(lambda r: completion(r, say(FIRST_SIDE))), {"answer", "tools"}),
    "a shard is abandoned": (loses_a_shard, EVERY_SIGNAL),
    "the budget runs out": (spends_its_budget, EVERY_SIGNAL),
    "an assertion's function raises": (function_raises, {"assertions"}),
    "an assertion needs a missing count": (
        has_no_usage(assertions=[{"should": [{"max_output_tokens": 99}]}]),
        {"assertions"},
    ),
    "a bound needs a missing count": (has_no_usage(policy={"bounds": [{"tokens_per_case": 9999}]}), {"tokens"}),
}


def run(folder, signal, plant, monkeypatch, *options):
    """Only this signal is switched on, so that no other can hold the run back in its place."""
    project = folder.project
    project.pin(traffic(luggage=12, timetable=6))
    project.provider.models |= {name: Model(STEADY, latency_s=0.001) for name in ("desk", "new")}
    changes.rule(project, lambda _: "equivalent")
    signals = dict.fromkeys(SIGNALS, "off") | {signal: {"tolerance": 50} if signal == "latency" else "block"}
    project.configure(policy={"signals": signals}, assertions=[{"should": [{"excludes": "zzz"}, {"matches": "."}]}])
    plant(project, monkeypatch)
    return folder.tracepin("run", "desk", "--model", "new", *options, expect=None)


def not_passing(way):
    """A judge that cannot be read stops the run, which can then be resumed."""
    return (4,) if way == "the judge is unreadable" else (1, 3)


def pairs():
    return [(way, signal) for way, (_, signals) in WAYS.items() for signal in sorted(signals)]


@pytest.mark.parametrize(("way", "signal"), pairs())
def test_no_signal_passes_unmeasured(folder, monkeypatch, way, signal):
    assert run(folder, signal, WAYS[way][0], monkeypatch).code in not_passing(way)


@pytest.mark.parametrize(("way", "signal"), [pair for pair in pairs() if not pair[0].startswith(("the base", "both"))])
def test_no_signal_passes_unmeasured_without_a_baseline(folder, monkeypatch, way, signal):
    assert run(folder, signal, WAYS[way][0], monkeypatch, "--no-baseline").code in not_passing(way)


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("options", [(), ("--no-baseline",)])
def test_the_same_runs_pass_when_nothing_is_in_the_way(folder, monkeypatch, signal, options):
    """The recordings have no times, so with no baseline there is no latency to check, and nothing else is on."""
    expected = 3 if signal == "latency" and options else 0
    assert run(folder, signal, lambda *_: None, monkeypatch, *options).code == expected

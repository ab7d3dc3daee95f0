"""Finds what is at the root of one case's failure or fix, from pairs of turns. It needs no run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tracepin.checks.causes.answers import FIGURE, answer_symptoms
from tracepin.checks.causes.calls import ENDS_EARLY, call_symptoms
from tracepin.checks.causes.symptom import MAX_QUOTE, Symptom, one_line
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.metrics import Signal
from tracepin.model.replay import Evidence

Standing = Literal["broken", "changed", "unconfirmed", "fixed"]

# Each of these can bring about the later ones, so a case's first is its root.
ROOTS_FIRST: tuple[Signal, ...] = ("errors", "tools", "assertions", "answer")
MAX_SYMPTOMS, MAX_REASON = 4, 300


class TurnPair(NamedTuple):
    """The baseline's or the recorded turn, and the candidate's, which holds any rulings of the judge."""

    before: Evidence
    after: Evidence
    stopped: bool = False  # The candidate's replay was ended at a call with no recorded result.
    is_judged_with_recording: bool = False  # The judge saw the recording, although `before` is the baseline's turn.


class Diagnosis(NamedTuple):
    case: str
    standing: Standing
    symptoms: list[Symptom]  # There is at least one, and the likeliest root is first.
    reason: str | None = None  # the judge's, the error, or what an assertion found
    traffic_share: float | None = None  # that this case stands for
    earlier: Symptom | None = None  # how its calls differ, if they were not ruled worse and something later was


def diagnose(
    case: str,
    standing: Standing,
    pairs: Mapping[Signal, Sequence[TurnPair]],
    comparer: CallComparer,
    traffic_share: float | None = None,
    *,
    are_calls_intended: bool = False,
    follows_intent: bool = False,
) -> Diagnosis:
    """Diagnose a case from the pairs that show each signal on which it moved. Some signal must be in ROOTS_FIRST.

    Of several pairs, only the symptoms that most of them share are kept, since the others are the model's noise.
    An intended change may end a turn early, so if the case follows one, its answer goes before calls that only stop.
    """
    signals = [signal for signal in ROOTS_FIRST if signal in pairs]
    for signal in signals:
        found = [(pair, _symptoms(signal, pair, comparer, standing == "fixed")) for pair in pairs[signal]]
        if signal == "tools" and follows_intent and "answer" in pairs:
            found = [(pair, [each for each in all_ if each.family not in ENDS_EARLY]) for pair, all_ in found]
        seen = Counter(key for _, symptoms in found for key in {symptom.key for symptom in symptoms})
        most = max(seen.values(), default=0)
        for pair, symptoms in found:
            steady: dict[str, Symptom] = {}
            for symptom in symptoms:
                if seen[symptom.key] == most or signal == "answer":  # A judge words its reason anew each time.
                    steady.setdefault(symptom.key, symptom)
            if kept := list(steady.values())[:MAX_SYMPTOMS]:
                may_follow_from_calls = signal in ("assertions", "answer") and not are_calls_intended
                earlier = _steady_call_symptom(pairs[signal], comparer) if may_follow_from_calls else None
                earlier = None if follows_intent and earlier and earlier.family in ENDS_EARLY else earlier
                return Diagnosis(case, standing, kept, _reason(kept[0], pair), traffic_share, earlier)
    words = f"differs on {signals[0]}, in a way that no stored replay shows"
    return Diagnosis(case, standing, [Symptom(signals[0], words, words, (words,), words)], None, traffic_share)


def _steady_call_symptom(pairs: Sequence[TurnPair], comparer: CallComparer) -> Symptom | None:
    firsts = [next(iter(_symptoms("tools", pair, comparer, is_fix=False)), None) for pair in pairs]
    return firsts[0] if len({each and each.key for each in firsts}) == 1 else None


def _symptoms(signal: Signal, pair: TurnPair, comparer: CallComparer, is_fix: bool) -> list[Symptom]:
    before, after, stopped, _ = pair
    if signal == "tools":
        return call_symptoms(before.tools, after.tools, comparer, stopped=stopped)
    if signal == "answer":
        return answer_symptoms(before.answer or "", after.answer or "", after.judgement)
    faulty, sound = (before, after) if is_fix else (after, before)
    if signal == "errors":
        found = [_of_error(faulty.error, sound, "no longer fails" if is_fix else "fails")] if faulty.error else []
    else:
        found = _of_assertions(faulty, sound, "now keeps" if is_fix else "breaks")
    return [each._replace(before=each.after, after=each.before) for each in found] if is_fix else found


def _of_error(error: str, sound: Evidence, verb: str) -> Symptom:
    plain, general = f"{verb} with an error", f"{verb}: {one_line(FIGURE.sub('…', error), MAX_QUOTE)}"
    wordings = f"{verb}: {one_line(error, MAX_QUOTE)}", general
    return Symptom("errors", plain, general, wordings, plain, one_line(sound.answer or "") or None, one_line(error))


def _of_assertions(faulty: Evidence, sound: Evidence, verb: str) -> list[Symptom]:
    """List the failed rules, with any `must` first. A `should` that both turns miss explains nothing."""
    shared = {each.rule for each in sound.assertions if each.found is not None and not each.must}
    symptoms = []
    for rule in sorted(faulty.assertions, key=lambda each: not each.must):
        if rule.found is not None and rule.rule not in shared:
            words = f"{verb} the rule: {one_line(rule.rule)}"
            symptoms.append(Symptom("assertions", words, words, (words,), words, None, one_line(rule.found)))
    return symptoms


def _reason(symptom: Symptom, pair: TurnPair) -> str | None:
    if symptom.signal in ("errors", "assertions"):
        return one_line(pair.after.error or pair.before.error or "", MAX_REASON) or symptom.after or symptom.before
    judgement = pair.after.tools_judgement if symptom.signal == "tools" else pair.after.judgement
    if judgement is None or not judgement.reason:
        return None
    against = ", against the recording" if pair.is_judged_with_recording else ""
    side = f" ({judgement.shown_as} is the candidate{against})" if judgement.shown_as else ""
    return one_line(judgement.reason, MAX_REASON) + side

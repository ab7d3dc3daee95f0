"""Groups diagnosed cases into causes, and words each one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tracepin.checks.causes.answers import JUDGED, SAME_ANSWER
from tracepin.checks.causes.calls import ENDS_EARLY
from tracepin.checks.causes.diagnosis import Diagnosis
from tracepin.checks.causes.symptom import Symptom, quoted
from tracepin.checks.free_text import WORD
from tracepin.model.cause import MAX_NAMED_CASES, Cause, Contrast

MIN_CASES, MIN_SHARE = 3, 0.01  # A symptom that fewer of the cases share is told with the others of its family.
MAX_NAMED_PARTS, MAX_REASONS = 3, 100
MIN_SHARED_WORDS = 0.4
FILLER = frozenset(WORD.findall("""
    the and but while whereas that which this with for from its are was were has have does both other than one
    answer answers response reply says states gives user side
"""))  # fmt: skip


class Member(NamedTuple):
    """A case, and the symptom that it is grouped by."""

    diagnosis: Diagnosis
    symptom: Symptom


class Group(NamedTuple):
    cause: Cause
    members: list[Member]


def group_cases(diagnoses: Iterable[Diagnosis], first_number: int = 1) -> list[Group]:
    """Put each case in one group, and give the largest first. Group fixes apart from the other cases.

    Cases are grouped by their first symptom, since the later ones often follow from it. Those that this leaves
    nearly alone are grouped by any symptom, and the rest by the family of their first.
    """
    rest = dict(enumerate(_with_prose_matched(_traced_to_calls(list(diagnoses)))))
    least = max(MIN_CASES, math.ceil(MIN_SHARE * len(rest)))
    by_key: dict[str, list[Member]] = defaultdict(list)
    for members in (*_take_groups(rest, least, depth=1), *_take_groups(rest, least, depth=None)):
        by_key[members[0].symptom.key] += members
    families: dict[str, list[Member]] = defaultdict(list)
    for diagnosis in rest.values():
        families[diagnosis.symptoms[0].family].append(Member(diagnosis, diagnosis.symptoms[0]))
    found = sorted([*by_key.values(), *families.values()], key=len, reverse=True)
    return [Group(_cause(number, members), members) for number, members in enumerate(found, first_number)]


def _take_groups(rest: dict[int, Diagnosis], least: int, depth: int | None) -> Iterator[list[Member]]:
    """Take the cases that share the commonest symptom out of `rest`, for as long as there are enough of them."""
    having: dict[str, dict[int, Symptom]] = defaultdict(dict)
    for number, diagnosis in rest.items():
        for symptom in diagnosis.symptoms[:depth]:
            having[symptom.key][number] = symptom
    common = [cases for cases in having.values() if len(cases) >= least]
    while common:
        largest = max(common, key=lambda cases: len(cases.keys() & rest.keys()))
        common = [cases for cases in common if cases is not largest]
        if len(largest.keys() & rest.keys()) >= least:
            yield [Member(rest.pop(number), symptom) for number, symptom in largest.items() if number in rest]


def _traced_to_calls(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Put a bad answer down to the calls before it, if they ended early or differ as those of another bad case do."""
    roots = {each.symptoms[0].key for each in diagnoses if each.symptoms[0].signal == "tools"}
    return [
        each._replace(symptoms=[each.earlier])
        if each.earlier and (each.earlier.key in roots or _is_unfinished(each.earlier, each.symptoms[0]))
        else each
        for each in diagnoses
    ]


def _is_unfinished(calls: Symptom, later: Symptom) -> bool:
    return later.signal == "answer" and calls.family in ENDS_EARLY


def _with_prose_matched(diagnoses: list[Diagnosis]) -> Iterator[Diagnosis]:
    """Leave a reworded answer one symptom.

    That is a new sentence that is another case's only fault, or that many cases give that very answer, or else a reason
    that it shares.
    """
    by_wording = {each.symptoms[0].wordings[0]: each.symptoms[0] for each in diagnoses}
    answers = Counter(each.symptoms[0].key for each in diagnoses if each.symptoms[0].family == SAME_ANSWER)
    reasons: dict[str, dict[frozenset[str], str]] = defaultdict(dict)  # by the kind of ruling
    for diagnosis in diagnoses:
        first, last = diagnosis.symptoms[0], diagnosis.symptoms[-1]
        if first.family != SAME_ANSWER:
            yield diagnosis
        elif known := next((by_wording[words] for words in first.added if words in by_wording), None):
            yield diagnosis._replace(symptoms=[known._replace(before=first.before, after=first.after)])
        elif answers[first.key] >= MIN_CASES:
            yield diagnosis._replace(symptoms=[first])
        elif last.family in JUDGED.values() and last.key:
            words = f"{last.family}: {quoted(_first_like(last.key, reasons[last.family]))}"
            yield diagnosis._replace(symptoms=[last._replace(key=words, wordings=(words, *last.wordings))])
        else:
            yield diagnosis._replace(symptoms=[last._replace(key=last.family)])


def _first_like(reason: str, known: dict[frozenset[str], str]) -> str:
    """Find the known reason that shares most of its words with this one. With none, this one becomes known."""
    words = frozenset(word for word in WORD.findall(reason.casefold()) if _is_telling(word))

    def likeness(other: frozenset[str]) -> float:
        return 2 * len(words & other) / max(1, len(words) + len(other))

    nearest = words if words in known else max(known, key=likeness, default=words)
    if nearest in known and likeness(nearest) > MIN_SHARED_WORDS:
        return known[nearest]
    if len(known) < MAX_REASONS:
        known[words] = reason
    return reason


def _is_telling(word: str) -> bool:
    return word.isalpha() and word not in FILLER and (len(word) > 2 or not word.isascii())


def _cause(number: int, members: list[Member]) -> Cause:
    symptoms, diagnoses = [each.symptom for each in members], [each.diagnosis for each in members]
    standings = Counter(each.standing for each in diagnoses)
    shares = [each.traffic_share for each in diagnoses if each.traffic_share is not None]
    keys = Counter(symptom.key for symptom in symptoms)
    shown, symptom = max(members, key=lambda each: (keys[each.symptom.key], each.diagnosis.standing == "broken"))
    reason = shown.reason if symptom.signal in ("answer", "tools") else None
    return Cause(
        number=number,
        signal=symptom.signal,
        summary=_summary(symptoms) + _traits(members),
        plain_summary=_plain_summary(symptoms) + _traits(members),
        count=len(members),
        changed=standings["changed"],
        unconfirmed=standings["unconfirmed"],
        traffic_share=round(sum(shares), 4) if shares else None,
        cases=[each.case for each in diagnoses[:MAX_NAMED_CASES]],
        example=Contrast(shown.case, symptom.before, symptom.after, reason),
    )


def _summary(symptoms: Sequence[Symptom]) -> str:
    """Give the most exact wording that fits every case, or else the family with its commonest parts."""
    first = symptoms[0]
    for wording in first.wordings:
        if all(wording in each.wordings for each in symptoms):
            tools = [each.tool for each in symptoms if each.tool]
            return f"{wording}, in {_commonest(tools)}" if len(set(tools)) > 1 else wording
    parts = [".".join(filter(None, (each.tool, each.argument))) or each.key.split(": ", 1)[-1] for each in symptoms]
    return f"{first.family}: {_commonest(parts)}"


def _plain_summary(symptoms: Sequence[Symptom]) -> str:
    if len({each.plain for each in symptoms}) == 1:
        return symptoms[0].plain
    return f"{symptoms[0].family}: {_commonest([each.tool or each.plain for each in symptoms])}"


def _traits(members: list[Member]) -> str:
    """Count what else is common in a group of prose answers, of which the judge's reason may say little."""
    prose = [each for each in members if each.symptom.traits is not None]
    traits = Counter(trait for each in prose for trait in each.symptom.traits or ())
    traits["the tool calls differ too"] = sum(each.diagnosis.earlier is not None for each in prose)
    common = [f"in {count:,}, {trait}" for trait, count in traits.most_common(2) if count >= max(2, len(members) / 4)]
    return f" ({'; '.join(common)})" if common else ""


def _commonest(parts: list[str]) -> str:
    counts = Counter(parts)
    named = [f"{part} ({count:,})" if count > 1 else part for part, count in counts.most_common(MAX_NAMED_PARTS)]
    return ", ".join(named) + (f" and {len(counts) - len(named):,} more" if len(counts) > len(named) else "")

"""The symptoms of an answer: a field or label of JSON, a plain edit to prose, or else the judge's reason."""

import re

from tracepin import codec
from tracepin.checks.answers import is_wording, labels_of, parsed_answer, weight_of
from tracepin.checks.causes.symptom import MAX_EXCERPT, Symptom, how_it_differs, one_line, path_of, quoted, sides
from tracepin.checks.json_diff import FieldDifference, differences
from tracepin.checks.text_diff import differing_parts
from tracepin.model.judge import Judgement
from tracepin.traces.traits import refuses

SAME_ANSWER = "gives one answer to different questions"
JUDGED = {
    "worse": "the judge finds the answer worse",
    "better": "the judge finds the answer better",
    "different": "the judge finds the answer different",
}
FIGURE = re.compile(r"\b\w*\d\w*")
LIST_NUMBER = re.compile(r"^\s*\d+\.\s", re.MULTILINE)
SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n+")


def answer_symptoms(before: str, after: str, judgement: Judgement | None) -> list[Symptom]:
    """List how an answer differs. What is certain from the two texts goes before what the judge says."""
    before, after = before.strip(), after.strip()
    (old_form, old), (new_form, new) = parsed_answer(before), parsed_answer(after)
    old_part, new_part = map(one_line, differing_parts(before, after, MAX_EXCERPT))

    def symptom(family: str, key: str = "", *exact: str) -> Symptom:
        return Symptom("answer", family, key or family, (*exact, family), family, old_part, new_part)

    if old_form != new_form and (isinstance(old, dict | list) or isinstance(new, dict | list)):
        return [symptom(f"the answer is {new_form} in place of {old_form}")]
    if old_form == new_form != "prose":
        fields = [field for field in differences(old, new) if not is_wording(field, None)]
        labels = labels_of(after) if fields else set()
        if found := [_of_field(field, labels) for field in sorted(fields, key=lambda field: -weight_of([field]))]:
            return found
    if refuses({"content": after}) and not refuses({"content": before}):
        return [symptom("the answer is a refusal")]
    if edit := _plain_edit(before, after):
        return [symptom(edit[0], "", *edit[1:])]
    # Different answers may open alike, so the key stands for the whole text.
    same = symptom(SAME_ANSWER, f"answers {codec.fingerprint(after.split())}", f"answers {quoted(after)}")
    same = same._replace(added=tuple(map(_adds, _new_sentences(before, after))))
    traits = _traits(before, after)
    if judgement and judgement.outcome in JUDGED:
        family = JUDGED[judgement.outcome]
        aspect = f" on {judgement.aspect}" if judgement.aspect in ("claims", "facts", "safety", "format") else ""
        return [same, symptom(family, one_line(judgement.reason, 300), family + aspect)._replace(traits=traits)]
    return [same, symptom("the answer is worded differently")._replace(traits=traits)]


def _traits(before: str, after: str) -> tuple[str, ...]:
    old, new = (set(FIGURE.findall(LIST_NUMBER.sub("", text))) for text in (before, after))
    traits = {
        "a number or id differs": old - new and new - old,
        "a number or id is missing": old > new,
        "it is at most half as long": 2 * len(after) <= len(before),
        "it is at least twice as long": len(after) >= 2 * len(before),
        "it ends in a question": after.endswith("?") and not before.endswith("?"),
    }
    return tuple(trait for trait, holds in traits.items() if holds)


def _of_field(field: FieldDifference, labels: set[tuple[str, str]]) -> Symptom:
    path, ways = path_of(field), how_it_differs(field)
    subject = f"the answer's {path}" if path else "the answer"
    is_label = type(field.expected) is type(field.found) and (
        isinstance(field.found, bool) or (isinstance(field.found, str) and (path, field.found) in labels)
    )
    plain = f"{'a field of the answer' if path else 'the answer'} {ways[-1]}"
    key = f"{subject} {ways[1] if is_label else ways[-1]}"
    wordings = tuple(f"{subject} {way}" for way in ways)
    return Symptom("answer", plain, key, wordings, plain, *sides(field), argument=path, is_label=is_label)


def _plain_edit(before: str, after: str) -> tuple[str, ...] | None:
    """Name the edit, if the answers are otherwise the same. Its more exact wordings follow."""
    if before == after:
        return None
    if FIGURE.sub("0", before) == FIGURE.sub("0", after):
        return ("the answer has other numbers or ids",)
    lost, added = _new_sentences(after, before), _new_sentences(before, after)
    if added and not lost:
        return "the answer adds a sentence", _adds(added[0])
    if before.startswith(after.rstrip(".…")) or (lost and not added):
        return "the answer leaves out a part", *(f"the answer leaves out {quoted(each)}" for each in lost[:1])
    return None


def _new_sentences(before: str, after: str) -> list[str]:
    old = set(SENTENCE_END.split(before))
    return [sentence for sentence in SENTENCE_END.split(after) if sentence not in old]


def _adds(sentence: str) -> str:
    return f"the answer adds {quoted(sentence)}"

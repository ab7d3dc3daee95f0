"""Compares two answers as far as is possible without a judge. JSON answers are compared field by field."""

import re
from collections.abc import Iterable
from typing import Any

from tracepin import codec
from tracepin.checks.free_text import is_free_text
from tracepin.checks.json_diff import ABSENT, FieldDifference, differences, leaves
from tracepin.model.chat import Request

# A distance adds up the differences, by weight. A field that varies by itself must not hide one that matters more.
WORDING, FRACTION, VALUE, STRUCTURE, WHOLE = 0.5, 0.75, 1, 5, 25

FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL | re.IGNORECASE)
LABEL = re.compile(r"[A-Za-z][\w-]{0,59}", re.ASCII)
JSON_STARTS = tuple('{["-0123456789')


def answer_distance(expected: str, found: str, schema: Any = None) -> float:
    """Give 0 for the same answer, WORDING if only a judge can tell, and more if a field certainly changed."""
    expected, found = expected.strip(), found.strip()
    if expected == found:
        return 0
    (old_form, old), (new_form, new) = parsed_answer(expected), parsed_answer(found)
    if old_form != new_form:  # A program that reads the one would fail on the other.
        return WHOLE if isinstance(old, dict | list) or isinstance(new, dict | list) else WORDING
    if old_form == "label":
        return WORDING if expected.casefold() == found.casefold() else VALUE
    if old_form == "prose":
        return WORDING
    fields = list(differences(old, new))
    if not fields:
        return 0
    if not any(differences(_in_order(old), _in_order(new))):
        return WORDING  # Only the judge can tell a ranking from a set.
    return weight_of(field for field in fields if not is_wording(field, schema)) or WORDING


def weight_of(fields: Iterable[FieldDifference]) -> float:
    """Add up the weights of differences. Floats, such as scores, seldom repeat, so count only if nothing else does."""
    weight, has_floats = 0, False
    for field in fields:
        if field.is_structural:
            weight += STRUCTURE
        elif isinstance(field.expected, float) or isinstance(field.found, float):
            has_floats = True
        else:
            weight += VALUE
    return FRACTION if has_floats and not weight else weight


def answer_difference(expected: str, found: str) -> str | None:
    """Name the field of a JSON answer that changed most. Other answers have none."""
    (_, old), (_, new) = parsed_answer(expected.strip()), parsed_answer(found.strip())
    fields = sorted(differences(old, new), key=lambda field: 0 if is_wording(field, None) else -weight_of([field]))
    return f"{fields[0].path()} {fields[0].in_words()}" if fields and fields[0].steps else None


def is_prose_answer(answer: str) -> bool:
    return parsed_answer(answer.strip())[0] == "prose"


def labels_of(answer: str) -> set[tuple[str, str]]:
    """Find the fields of an answer that may name a class, with their values. A one-word answer has no field."""
    form, value = parsed_answer(answer.strip())
    if form == "prose":
        return set()
    fields = ((re.sub(r"(?:^|\.)\d+(?=\.|$)", "", path), leaf) for path, leaf in leaves(value))
    return {
        (path, leaf if isinstance(leaf, str) else codec.encode_text(leaf))
        for path, leaf in fields
        if isinstance(leaf, int) or (isinstance(leaf, str) and len(leaf.split()) in (1, 2, 3) and len(leaf) <= 60)
    }


def answer_schema(request: Request) -> Any:
    """Give the JSON Schema that a request asks its answer to follow, or None if it asks for no JSON."""
    match request.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_schema" | "json_object"}:
            return {}
    return None


def parsed_answer(answer: str) -> tuple[str, Any]:
    """Give an answer's form, which is JSON, fenced JSON, a label or prose, and its value."""
    fenced = FENCED.fullmatch(answer)
    text = fenced[1].strip() if fenced else answer
    if text.startswith(JSON_STARTS):
        try:
            return "fenced JSON" if fenced else "JSON", codec.decode(text)
        except (ValueError, RecursionError):
            pass
    return "label" if LABEL.fullmatch(answer) else "prose", answer


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value)}
    return sorted(map(_in_order, value), key=codec.encode) if isinstance(value, list) else value


def is_wording(field: FieldDifference, schema: Any) -> bool:
    """Say whether only free text differs. A list of sentences may grow or shrink, but a key may not come or go."""
    is_in_list = bool(field.steps) and isinstance(field.steps[-1], int)
    values = [value for value in (field.expected, field.found) if not (is_in_list and value is ABSENT)]
    are_texts = all(isinstance(value, str) and is_free_text(value) for value in values)
    return are_texts and not field.is_enumerated(schema)

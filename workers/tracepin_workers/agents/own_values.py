"""Learns which values in an agent's tool calls differ from the recording although its code has not changed.

There are two kinds. Some vary by themselves, as an idempotency key does. Others are constants in the code, such as
an e-mail address, that the recording holds as pseudonyms. Only the baseline's replays are believed about either.
"""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tracepin import codec
from tracepin.checks.json_diff import FieldDifference, differences
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall
from tracepin.redaction.detect import find

# A text is compared word by word, so that an id inside a URL or a JSON string does not hide an amount beside it.
SEPARATORS = re.compile(r"""((?!(?<=-\d\d) \d\d:)[\s"',;&?=(){}\[\]]+)""")  # A date and its time are one word.
MAX_ATTEMPTS = 2

Pseudonym = tuple[str, str]  # a constant, and what stands for it in a recording
# Either what varies in the recorded call with that fingerprint, or whether that pair belongs together.
Question = str | Pseudonym


class OwnValues:
    def __init__(self) -> None:
        # What varies is learnt for each recorded call, since one tool may take an id in one call and a sum in the next.
        self._varying: dict[tuple[str, str], set[int] | None] = {}  # the places of those words, or None for all
        self._pseudonyms: set[Pseudonym] = set()
        self._attempts: Counter[Question] = Counter()

    def as_recorded(self, call: ToolCall, recorded: ToolCall) -> tuple[ToolCall, list[str]]:
        """Give the call with the recording's values in place of the code's own, and the paths of those that vary."""
        if not (self._varying or self._pseudonyms):
            return call, []
        arguments, uncompared = deepcopy(call.arguments), []
        for difference in _changed_values(recorded, call):
            value, path = difference.found, difference.path(call.name)
            for constant, pseudonym in self._pseudonyms.intersection(_possible_pseudonyms(difference)):
                value = value.replace(constant, pseudonym)
            if (field := (codec.fingerprint(recorded), path)) in self._varying:
                value = _with_words_of(difference.expected, value, self._varying[field])
                uncompared.append(path)
            _put(arguments, difference, value)
        return ToolCall(call.name, arguments), uncompared

    def questions(self, call: ToolCall, recorded: ToolCall, from_models: str) -> set[Question]:
        """Say what is worth learning about a call that differs. A value that a model wrote is not the code's own."""
        asked: set[Question] = set()
        for difference in _changed_values(recorded, call):
            if not _occurs(difference.found, from_models):
                asked.add(codec.fingerprint(recorded))
                asked.update(pair for pair in _possible_pseudonyms(difference) if not _occurs(pair[0], from_models))
        return self.still_open(asked)

    def still_open(self, questions: set[Question]) -> set[Question]:
        return {each for each in questions if self._attempts[each] < MAX_ATTEMPTS}

    def needs_own_replies(self, questions: set[Question]) -> bool:
        """Say whether the baseline must ask its own model. Another's replies could lead it to another constant."""
        return any(isinstance(each, tuple) or self._attempts[each] for each in questions)

    def learn(
        self,
        questions: set[Question],
        recorded: list[ToolCall],
        first: ToolSequence,
        second: ToolSequence,
        own_replies: str | None,
    ) -> None:
        """Learn from two replays of the baseline on the same model replies. `own_replies` holds them, if its own."""
        self._attempts.update(questions)
        ones, others = ([call for batch in sequence for call in batch] for sequence in (first, second))
        unmatched = list(recorded)
        for call in ones:
            again, original = _take_nearest(call, others), _take_nearest(call, unmatched)
            if not (again and original):
                continue
            self._attempts[key := codec.fingerprint(original)] = MAX_ATTEMPTS
            for difference in _changed_values(call, again):
                self._note_varying((key, difference.path(call.name)), difference)
            for difference in _changed_values(original, call) if own_replies is not None else ():
                for pair in _possible_pseudonyms(difference):
                    if not _occurs(pair[0], own_replies or ""):
                        self._pseudonyms.add(pair)
                        self._attempts[pair] = MAX_ATTEMPTS

    def _note_varying(self, field: tuple[str, str], difference: FieldDifference) -> None:
        ones, others = _words(difference.expected), _words(difference.found)
        is_aligned = len(ones) == len(others)
        self._varying[field] = (
            {place for place, word in enumerate(ones) if word != others[place]} if is_aligned else None
        )


def _changed_values(expected: ToolCall, found: ToolCall) -> list[FieldDifference]:
    changed = differences(expected.arguments, found.arguments)
    return [each for each in changed if each.steps and not each.is_structural]


def _take_nearest(call: ToolCall, others: list[ToolCall]) -> ToolCall | None:
    namesakes = [other for other in others if other.name == call.name]
    nearest = min(namesakes, key=lambda other: len(list(differences(other.arguments, call.arguments))), default=None)
    if nearest:
        others.remove(nearest)
    return nearest


def _possible_pseudonyms(difference: FieldDifference) -> Iterator[Pseudonym]:
    """Pair the personal details and keys in two texts. A pseudonym has the kind of its original."""
    if not isinstance(difference.found, str):
        return
    name = str(difference.steps[-1])
    ours, theirs = (sorted(find(text, name)) for text in (difference.found, difference.expected))
    if [each.kind for each in ours] == [each.kind for each in theirs]:
        for own, other in zip(ours, theirs, strict=True):
            constant, pseudonym = difference.found[own.start : own.end], difference.expected[other.start : other.end]
            if constant != pseudonym and (len(constant) == len(pseudonym) or own.kind in ("key", "secret")):
                yield constant, pseudonym


def _occurs(value: Any, json_text: str) -> bool:
    return codec.encode_text(value).strip('"') in json_text


def _words(value: Any) -> list[Any]:
    return SEPARATORS.split(value) if isinstance(value, str) else [value]


def _with_words_of(recorded: Any, value: Any, places: set[int] | None) -> Any:
    if places is None or not isinstance(value, str):
        return recorded
    words, recorded_words = _words(value), _words(recorded)
    if len(words) != len(recorded_words):
        return value
    return "".join(recorded_words[place] if place in places else word for place, word in enumerate(words))


def _put(arguments: Any, difference: FieldDifference, value: Any) -> None:
    for step in difference.steps[:-1]:
        arguments = arguments[step]
    arguments[difference.steps[-1]] = value

"""Compare a result with its snapshot, by path. Both are in the form that `values.plain` gives."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from tracepin.checks.json_diff import ABSENT, Shape, differences, joined, leaves, shape_of
from tracepin.checks.snapshots.values import WRAPPERS, tag_of
from tracepin.errors import UsageError
from tracepin.model.tool_rules import ArgumentRule, ToolRules
from tracepin.text import HAN_AND_KANA

Patterns = str | Iterable[str]
IGNORED = "<ignored>"  # keeps the place of a list's item
MIN_WORDS, MIN_WORDS_IN_A_SENTENCE = 5, 2
# Scripts without spaces, and how many of their characters count as a word.
UNSPACED = (
    (re.compile(f"[{HAN_AND_KANA}]"), 2.5),  # Chinese, Japanese
    (re.compile(r"[\u0e00-\u109f\u1780-\u17ff]"), 5),  # Thai, Lao, Tibetan, Burmese, Khmer
)
ADDRESS = re.compile(r"(?:[A-Za-z][\w+.-]{0,30}://|www\.|[~.]{0,2}/|[A-Za-z]:\\)\S*|\S*\.[A-Za-z0-9]{2,5}")
SENTENCE_END = re.compile(r"""[.!?…。！？؟۔।။។։።]["'”’»」)*]{0,3}$""")
CLOCK = re.compile(r"\b[ap]\.m\.", re.IGNORECASE)


class SnapshotDifference(NamedTuple):
    path: str
    stored: Any
    found: Any
    by_meaning: bool = False  # two texts, of which only the judge can say whether they differ


class Comparer:
    """Compares results with snapshots by path patterns, which are read as those of `tools.arguments` are."""

    def __init__(self, exact: Patterns = (), meaning: Patterns = (), ignore: Patterns = ()) -> None:
        rules: dict[str, ArgumentRule] = {}
        given: dict[Any, list[str]] = {
            "exact": _listed("exact", exact),
            "loose": _listed("meaning", meaning),
            "ignored": _listed("ignore", ignore),
        }
        for rule, patterns in given.items():
            for pattern in patterns:
                if rules.setdefault(pattern, rule) != rule:
                    raise UsageError(f"{pattern!r} is in two of exact, meaning and ignore; keep it in one")
        self._exact, self._rule_for = given["exact"], ToolRules(arguments=rules).rule_for

    def kept(self, node: Any) -> Any:
        """Give a value without its ignored parts."""
        kept = self._kept(node, "")
        return IGNORED if kept is ABSENT else kept

    def differences(self, stored: Any, found: Any) -> list[SnapshotDifference]:
        fields = differences(self.kept(stored), self.kept(found), _shape)
        located = ((field.path(), field.expected, field.found) for field in fields)
        return [SnapshotDifference(*field, self._by_meaning(*field)) for field in located]

    def require_fit(self, found: Any) -> None:
        """Refuse patterns that would make a check weaker than it looks."""
        values = dict(leaves(found, _shape))
        if all(self._rule_for(path) == "ignored" for path in values):
            raise UsageError("ignore covers the whole result, so nothing would be checked; narrow it")
        for pattern in self._exact:
            if not any(_reaches(pattern, path, leaf) for path, leaf in values.items()):
                example = next(iter(values)) or "*"
                raise UsageError(f"exact={pattern!r} matches nothing in the result; write a path such as {example!r}")

    def _kept(self, node: Any, path: str) -> Any:
        if (tag := tag_of(node)) in WRAPPERS:
            return ABSENT if (inner := self._kept(node[tag], path)) is ABSENT else {tag: inner}
        parts = {step: self._kept(part, joined(path, step)) for step, part in (_shape(node).parts or {}).items()}
        if self._rule_for(path) == "ignored" and all(part is ABSENT for part in parts.values()):
            return ABSENT
        if isinstance(node, list):
            return [IGNORED if part is ABSENT else part for part in parts.values()]
        return {step: part for step, part in parts.items() if part is not ABSENT} if parts else node

    def _by_meaning(self, path: str, stored: Any, found: Any) -> bool:
        if not (isinstance(stored, str) and isinstance(found, str)):
            return False
        if rule := self._rule_for(path):
            return rule == "loose" and bool(stored.strip() and found.strip())
        return is_prose(stored) and is_prose(found)


def _listed(option: str, patterns: Patterns) -> list[str]:
    listed = list(patterns) if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]
    if not all(isinstance(pattern, str) and pattern for pattern in listed):
        raise UsageError(f"{option} takes a path such as 'items.*.id', or a list of them; '*' is the whole result")
    return listed


def _shape(node: Any) -> Shape:
    """Give a node's shape for the diff. A tagged value is compared whole, unless it only wraps another."""
    if tag := tag_of(node):
        return Shape(tag, {None: node[tag]} if tag in WRAPPERS else None)
    return shape_of(node)


def _reaches(pattern: str, path: str, leaf: Any) -> bool:
    """Say whether a pattern reaches a leaf. `items.*.name` reaches an empty `items`, so it is not taken for a typo."""
    if fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*"):
        return True
    start = ".".join(pattern.split(".")[: path.count(".") + 1])
    return leaf in (None, [], {}) and (not path or fnmatchcase(path, start))


def is_prose(text: str) -> bool:
    """Say whether a text has five words or a whole sentence, unlike an id, an address, a date, a name or a label.

    A doubtful text is not prose, and so must match exactly.
    """
    text = CLOCK.sub("", text).strip()
    tokens = [token for token in text.split() if not (ADDRESS.fullmatch(token) and _is_only_address(token))]
    if all(map(_is_name_or_number, tokens)):
        return False
    return sum(map(_words_in, tokens)) >= (MIN_WORDS_IN_A_SENTENCE if SENTENCE_END.search(text) else MIN_WORDS)


def _is_only_address(token: str) -> bool:
    """Tell an address from a sentence in an unspaced script, which is one token too and may end on a file's name."""
    return not any(mark in token for mark in "，。、：")


def _is_name_or_number(token: str) -> bool:
    if _unspaced_words(token):
        return False
    return not _words_in(token) or next(filter(_is_letter, token)).isupper()


def _words_in(token: str) -> float:
    is_word = 2 * sum(map(_is_letter, token)) >= len(token) and not re.search(r"[\d_]", token)
    return _unspaced_words(token) or is_word


def _unspaced_words(token: str) -> float:
    return sum(len(script.findall(token)) / length for script, length in UNSPACED)


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"  # the vowels of Indic scripts are marks

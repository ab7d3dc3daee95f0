"""Decides whether two pieces of free text in a tool's arguments say much the same."""

import re
import unicodedata

from rapidfuzz import fuzz

from tracepin.text import UNSPACED_SCRIPTS

MIN_SIMILARITY = 60
MAX_WORDS_IN_A_NAME = 3
MAX_WORDS_IN_A_PHRASE = 10
MAX_LENGTH_RATIO = 4
UNSPACED_SCRIPT = re.compile(f"[{UNSPACED_SCRIPTS}]")
WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W{UNSPACED_SCRIPTS}]+")
TOKEN = re.compile(r"(?<!\w)-(?=\d)[\d.,]*\d|[a-z\d_]+(?:[.,:/@+-]+[a-z\d_]+)*|[<>=!]=|[<>=]")
FACT_MARK = re.compile(r"[\d@_<>=]|\w\w[./]+\w\w")
CODE = re.compile(r"(?<![A-Za-z])[A-Z]{3,}(?![A-Za-z])")
NEGATION = re.compile(r"\b(?:not|cannot|no|never|without|nicht|kein\w*|pas|não|не)\b|n['’]t\b|[不没别]")


def is_free_text(text: str) -> bool:
    """Say whether a text is prose, rather than an id, a date, a path or a formula."""
    if len(UNSPACED_SCRIPT.findall(text)) > MAX_WORDS_IN_A_NAME:
        return True
    words = text.split()
    return len(words) > 1 and 2 * sum(map(str.isalpha, text)) > sum(map(len, words))


def says_the_same(expected: str, found: str) -> bool:
    expected, found = (unicodedata.normalize("NFKC", text) for text in (expected, found))
    if _has_unshared_code(expected, found) and _has_unshared_code(found, expected):
        return False
    expected, found = expected.casefold(), found.casefold()
    words = WORD.findall(expected), WORD.findall(found)
    fewer, more = sorted(map(len, words))
    if more > MAX_WORDS_IN_A_PHRASE:
        # A long text holds most of the words of any short one.
        if more > MAX_LENGTH_RATIO * fewer or set(_facts(expected)) != set(_facts(found)):
            return False
    # In a short phrase the order of the numbers and a single "not" carry the meaning.
    elif _facts(expected) != _facts(found) or bool(NEGATION.search(expected)) != bool(NEGATION.search(found)):
        return False
    shorter, longer = sorted(map(set, words), key=len)
    if len(shorter) <= MAX_WORDS_IN_A_NAME:  # "Joan Smith" is one letter from "John Smith"
        return shorter <= longer and (bool(shorter) or not longer)
    return fuzz.token_set_ratio(*map(" ".join, words)) >= MIN_SIMILARITY


def _has_unshared_code(text: str, other: str) -> bool:
    """Say whether a text has a code such as JFK that the other lacks. Unless both do, it may be mere emphasis."""
    return any(code not in other.upper() for code in CODE.findall(text))


def _facts(text: str) -> list[str]:
    """List the numbers, ids, addresses and comparisons in a text."""
    return [token for token in TOKEN.findall(text) if FACT_MARK.search(token)]

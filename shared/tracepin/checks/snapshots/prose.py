"""Decides which strings of a result are a model's prose. A doubtful one is not, and so must match exactly."""

import re
import unicodedata

from tracepin.text import HAN_AND_KANA

MIN_WORDS, MIN_WORDS_IN_A_SENTENCE = 5, 2
# Scripts without spaces, and how many of their characters count as a word.
UNSPACED = (
    (re.compile(f"[{HAN_AND_KANA}]"), 2.5),  # Chinese, Japanese
    (re.compile(r"[\u0e00-\u109f\u1780-\u17ff]"), 5),  # Thai, Lao, Tibetan, Burmese, Khmer
)
ADDRESS = re.compile(r"(?:[A-Za-z][\w+.-]{0,30}://|www\.|[~.]{0,2}/|[A-Za-z]:\\)\S*|\S*\.[A-Za-z0-9]{2,5}")
SENTENCE_END = re.compile(r"""[.!?…。！？؟۔।။។։።]["'”’»」)*]{0,3}$""")
CLOCK = re.compile(r"\b[ap]\.m\.", re.IGNORECASE)


def is_prose(text: str) -> bool:
    """Say whether a text has five words or a whole sentence, unlike an id, an address, a date, a name or a label."""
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

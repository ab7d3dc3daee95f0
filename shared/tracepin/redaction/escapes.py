"""Read text through the escapes of URLs and HTML, and write a pseudonym back with its original's escapes."""

import html
import re
from bisect import bisect_left
from urllib.parse import quote, unquote

ESCAPE = re.compile(
    r"%(?:25)?[0-7][0-9A-Fa-f]|%[C-Dc-d][0-9A-Fa-f]%[89ABab][0-9A-Fa-f]|%[Ee][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){2}"
    r"|&(?:amp;)?(?:#\d{1,7}|#[Xx][0-9A-Fa-f]{1,6}|commat|period|plus|lowbar|apos|nbsp|amp);"
    r"|[０-９＠＋－]"  # the wide forms that Chinese keyboards type
)
# A form writes a space as a plus. Only in a number is it read so, since an e-mail address may hold a real plus.
FORM_NUMBER = re.compile(r"(?:[?&]\w+=|%2[Bb8])(?:[\d+.-]|%2[089])+(?![\w@%+.-])")
WIDE_OFFSET = ord("０") - ord("0")


class Decoded:
    """A text with each escape turned into its one character."""

    def __init__(self, written: str) -> None:
        self._places: list[int] = []  # of the escapes, in the decoded text
        self._shifts = [0]  # how much longer the written text is, after each of them
        self.text = ESCAPE.sub(self._decode, FORM_NUMBER.sub(lambda number: number[0].replace("+", " "), written))

    def _decode(self, escape: re.Match[str]) -> str:
        self._places.append(escape.start() - self._shifts[-1])
        self._shifts.append(self._shifts[-1] + len(escape[0]) - 1)
        return _character(escape[0])

    def written_offset(self, offset: int) -> int:
        return offset + self._shifts[bisect_left(self._places, offset)]


def decoded(written: str) -> str:
    return ESCAPE.sub(lambda escape: _character(escape[0]), written)


def written_like(original: str, pseudonym: str) -> str:
    """Escape a pseudonym wherever the original is escaped. It must be as long as the decoded original."""
    pieces = re.findall(rf"{ESCAPE.pattern}|.", original, re.DOTALL)
    return "".join(_escaped_like(piece, character) for piece, character in zip(pieces, pseudonym, strict=True))


def _character(escape: str) -> str:
    if len(escape) == 1:
        return chr(ord(escape) - WIDE_OFFSET) if ESCAPE.match(escape) else escape
    plain = unquote(unquote(escape)) if escape[0] == "%" else html.unescape(html.unescape(escape))
    return plain if len(plain) == 1 else "\ufffd"


def _escaped_like(piece: str, character: str) -> str:
    if _character(piece) == character:
        return piece
    if len(piece) == 1:
        return chr(ord(character) + WIDE_OFFSET) if ESCAPE.match(piece) else character
    if piece[0] == "%":
        return f"%{ord(character):02X}" if character.isascii() else quote(character)
    return f"&#x{ord(character):x};" if "#x" in piece.lower() else f"&#{ord(character)};"

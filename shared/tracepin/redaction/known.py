"""Remember values that were recognised by their surroundings, to replace them wherever else they stand."""

import dataclasses
import html
import json
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote, quote_plus

from tracepin.redaction import escapes
from tracepin.redaction.formats import compact, digits_of
from tracepin.redaction.numbers import BARE_PHONE
from tracepin.redaction.pseudonyms import PHONE_DIGITS, Pseudonyms

SHORTEST_CODE, SHORTEST_UNMISTAKABLE = 3, 6
ENCODINGS: tuple[Callable[[str], str], ...] = (
    str,
    partial(quote, safe="", errors="replace"),
    partial(quote_plus, errors="replace"),
    html.escape,
    lambda text: json.dumps(text)[1:-1],
)


@dataclasses.dataclass(slots=True)
class KnownValues:
    phones: set[str] = dataclasses.field(default_factory=set)  # by their last digits
    texts: dict[str, str] = dataclasses.field(default_factory=dict)  # with their pseudonyms
    short: set[str] = dataclasses.field(default_factory=set)  # secrets that could also be an amount or an id
    # Other conversations hold the same three digits by chance, so each is known only to those that open alike.
    short_by_opening: dict[str, set[str]] = dataclasses.field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.phones or self.texts or self.short)

    def update(self, other: "KnownValues") -> None:
        self.phones |= other.phones
        self.texts |= other.texts
        self.short |= other.short
        for opening, secrets in other.short_by_opening.items():
            self.short_by_opening.setdefault(opening, set()).update(secrets)

    def learn(self, original: str, kind: str, pseudonym: str, pseudonyms: Pseudonyms) -> None:
        if kind == "phone":
            self.phones.add(digits_of(escapes.decoded(original))[-PHONE_DIGITS:])
        elif kind == "key":
            # In a field such as `api_key` it is scrambled whole. Where it stands in both ways, they must agree.
            self.texts[pseudonyms.scrambled(original)] = pseudonym
        elif kind in ("secret", "code") and len(original) < SHORTEST_UNMISTAKABLE:
            self.short.update([original] if len(original) >= SHORTEST_CODE else [])
        elif kind in ("secret", "other"):
            self.texts |= {encode(original): encode(pseudonym) for encode in ENCODINGS}
        elif kind in ("signature", "iban", "ssn", "chinese_id"):
            original, pseudonym = escapes.decoded(original), escapes.decoded(pseudonym)
            self.texts[original] = pseudonym
            if kind != "signature":
                self.texts[compact(original)] = compact(pseudonym)
            if kind == "ssn":
                self.texts[_dashed(original)] = _dashed(pseudonym)

    def replaced_in(self, text: str, pseudonyms: Pseudonyms) -> str:
        """Replace known values in any text, so that "415-555-0100" still matches "4155550100" in a tool call."""
        for original, pseudonym in self.texts.items():
            if original in text:
                text = whole(original).sub(pseudonym.replace("\\", r"\\"), text)
        if not self.phones:
            return text
        return BARE_PHONE.sub(lambda m: pseudonyms.phone(m[0]) if m[0][-PHONE_DIGITS:] in self.phones else m[0], text)


def whole(part: str) -> re.Pattern[str]:
    """Match a text where it is no part of a longer word. The letters and digits of an escape before it are no word."""
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F])){re.escape(part)}(?![A-Za-z0-9])")


def _dashed(ssn: str) -> str:
    number = digits_of(ssn)
    return f"{number[:3]}-{number[3:5]}-{number[5:]}"

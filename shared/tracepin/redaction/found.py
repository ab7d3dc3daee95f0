"""What is found in a text, and of which kinds it can be."""

from typing import Literal, NamedTuple

# A "code" is a card's security code, a "signature" signs a URL, and "other" is found by the user's own rules.
Kind = Literal[
    "key", "secret", "code", "signature", "email", "phone", "card", "iban", "ssn", "chinese_id", "ip", "other"
]


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind

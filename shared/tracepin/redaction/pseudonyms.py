"""Make pseudonyms. A value always gets the same one, in its own shape, and only the secret links the two."""

import hashlib
import re
from string import ascii_lowercase, ascii_uppercase, digits

PHONE_DIGITS = 9  # the last ones, which are the same with or without a country code
CARD_KEEPS_FIRST, CARD_KEEPS_LAST = 2, 4  # people and agents speak of "the Visa ending in 1234"
IDEOGRAPHS = [chr(code) for code in range(0x4E00, 0x5000)]
KEY_PREFIX = re.compile(r"(?:[a-z_]{2,10}?[-_])(?:(?:proj|ant|live|test|pat)[-_])?|AKIA|ASIA|AIza|eyJ")


class Pseudonyms:
    def __init__(self, secret: bytes) -> None:
        self._key = hashlib.sha256(secret).digest()

    def of(self, text: str, kind: str) -> str:
        makers = {"email": self.email, "phone": self.phone, "card": self.card, "key": self.key}
        return makers.get(kind, self.scrambled)(text)

    def scrambled(self, text: str, identity: str | None = None) -> str:
        """Replace letters with letters and digits with digits, and keep the punctuation."""
        seed = (text if identity is None else identity).encode(errors="surrogatepass")
        noise = hashlib.shake_256(self._key + seed).digest(len(text))
        return "".join(map(_replaced, text, noise))

    def key(self, text: str) -> str:
        kept = found[0] if (found := KEY_PREFIX.match(text)) else ""
        return kept + self.scrambled(text[len(kept) :])

    def email(self, address: str) -> str:
        """Give the pseudonym of an e-mail address. Addresses that share a domain still share one afterwards."""
        if "@" not in address:  # as a web address writes it
            return self.email(address.replace("%40", "@")).replace("@", "%40")
        name, _, domain = address.rpartition("@")
        host, _, ending = domain.rpartition(".")
        return f"{self.scrambled(name, address.lower())}@{self.scrambled(host, domain.lower())}.{ending}"

    def phone(self, number: str) -> str:
        real = digits_of(number)
        return _with_digits(number, real[:-PHONE_DIGITS] + self.scrambled(real[-PHONE_DIGITS:]))

    def card(self, number: str) -> str:
        real = digits_of(number)
        first, last = real[:CARD_KEEPS_FIRST], real[-CARD_KEEPS_LAST:]
        middle = self.scrambled(real[CARD_KEEPS_FIRST + 1 : -CARD_KEEPS_LAST], real)
        return _with_digits(number, next(new for d in digits if passes_luhn(new := first + d + middle + last)))


def digits_of(text: str) -> str:
    return "".join(filter(digits.__contains__, text))


def passes_luhn(number: str) -> bool:
    return sum(sum(divmod(int(d) * (1 + place % 2), 10)) for place, d in enumerate(reversed(number))) % 10 == 0


def _with_digits(layout: str, new: str) -> str:
    rest = iter(new)
    return "".join(next(rest) if character in digits else character for character in layout)


def _replaced(character: str, noise: int) -> str:
    if character.isdigit():
        return digits[noise % 10]
    if character.isupper():
        return ascii_uppercase[noise % 26]
    if character.islower():
        return ascii_lowercase[noise % 26]
    return IDEOGRAPHS[noise] if character.isalpha() else character

"""Make pseudonyms. A value always gets the same one, in its own shape, and only the secret links the two."""

import hashlib
import ipaddress
import re
from collections.abc import Callable, Iterator
from itertools import count
from string import ascii_lowercase, ascii_uppercase, digits

from tracepin.redaction import escapes, formats
from tracepin.redaction.formats import compact
from tracepin.redaction.formats import digits_of as digits_of
from tracepin.redaction.formats import passes_luhn as passes_luhn

PHONE_DIGITS = 9  # the last ones, which are the same with or without a country code
CARD_KEEPS_FIRST, CARD_KEEPS_LAST = 2, 4  # people and agents speak of "the Visa ending in 1234"
OCTETS = {1: range(1, 10), 2: range(10, 100), 3: range(100, 255)}  # by their number of digits
HEX_DIGITS = "123456789abcdef"
IDEOGRAPHS = [chr(code) for code in range(0x4E00, 0x5000)]
KEY_PREFIX = re.compile(r"(?:[a-z_]{2,10}?[-_])(?:(?:proj|ant|live|test|pat)[-_])?|AKIA|ASIA|AIza|eyJ")


class Pseudonyms:
    def __init__(self, secret: bytes) -> None:
        self._key = hashlib.sha256(secret).digest()

    def of(self, text: str, kind: str) -> str:
        """Give the pseudonym of a value of some kind. If the value is escaped, its pseudonym is escaped alike."""
        makers: dict[str, Callable[[str], str]] = {
            "email": self.email,
            "phone": self.phone,
            "card": self.card,
            "iban": self.iban,
            "ssn": self.ssn,
            "chinese_id": self.chinese_id,
            "ip": self.ip,
            "signature": self.scrambled,
        }
        if kind not in makers:
            return self.key(text) if kind == "key" else self.scrambled(text)
        plain = escapes.decoded(text)
        pseudonym = makers[kind](plain)
        return pseudonym if plain == text else escapes.written_like(text, pseudonym)

    def scrambled(self, text: str, identity: str | None = None) -> str:
        """Replace letters with letters and digits with digits, and keep the punctuation."""
        noise = self._noise(text if identity is None else identity, len(text))
        return "".join(map(_replaced, text, noise))

    def key(self, text: str) -> str:
        kept = found[0] if (found := KEY_PREFIX.match(text)) else ""
        return kept + self.scrambled(text[len(kept) :])

    def email(self, address: str) -> str:
        """Give the pseudonym of an e-mail address. Addresses that share a domain still share one afterwards."""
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

    def iban(self, written: str) -> str:
        """Keep the country, and give valid check digits to a valid IBAN."""
        real = compact(written)
        country, account = real[:2], self.scrambled(real[4:], real)
        check = formats.iban_check(country, account) if formats.is_iban(real) else real[2:4]
        return _laid_out(written, country + check + account)

    def ssn(self, written: str) -> str:
        real = digits_of(written)
        # With no leading zero, it stays nine digits long where JSON holds it as a number.
        drawn = (self.scrambled(real, seed) for seed in _seeds(real))
        return _with_digits(written, next(new for new in drawn if formats.SSN.fullmatch(new) and new[0] != "0"))

    def chinese_id(self, written: str) -> str:
        """Keep the province and the decade of birth. The date stays a date, and a final X stays an X."""
        real = compact(written)
        for seed in _seeds(real):
            noise = self.scrambled(real[:17], seed)
            month, day = 1 + int(noise[10:12]) % 12, 1 + int(noise[12:14]) % 28
            place, year = real[:2] + noise[2:6], real[6:9] + noise[9]
            new = f"{place}{year}{month:02}{day:02}{noise[14:]}"
            new += formats.chinese_id_check(new)
            if new.isdigit() == real.isdigit() and not formats.is_card(new):
                break
        return _laid_out(written, new)

    def ip(self, address: str) -> str:
        """Give another public address, whose parts have as many digits."""
        real = ipaddress.ip_address(address)
        replaced = _with_octets if real.version == 4 else _with_groups
        drawn = (replaced(address, self._noise(seed, len(real.packed) * 2)) for seed in _seeds(real.exploded))
        return next(new for new in drawn if formats.is_public_address(new) and new != address)

    def _noise(self, seed: str, length: int) -> bytes:
        return hashlib.shake_256(self._key + seed.encode(errors="surrogatepass")).digest(length)


def _seeds(value: str) -> Iterator[str]:
    """Give one seed after another, for drawing pseudonyms until one is valid."""
    return (f"{value}/{attempt}" for attempt in count())


def _with_octets(address: str, noise: bytes) -> str:
    choices = (OCTETS[len(octet)] for octet in address.split("."))
    return ".".join(str(own[byte % len(own)]) for own, byte in zip(choices, noise, strict=False))


def _with_groups(address: str, noise: bytes) -> str:
    """Keep an IPv6 address's first group and its zeros, so that its long and short forms stay one address."""
    first, _, rest = address.partition(":")
    draws = iter(noise)

    def group(found: re.Match[str]) -> str:
        return "".join(HEX_DIGITS[next(draws) % len(HEX_DIGITS)] for _ in found[0])

    new = f"{first}:{re.sub('[1-9a-fA-F][0-9a-fA-F]*', group, rest)}"
    return new.upper() if address.isupper() else new


def _laid_out(layout: str, new: str) -> str:
    """Write a compact value with the spaces and the letter case of another."""
    rest = iter(new)
    return "".join(next(rest).lower() if old.islower() else next(rest) if old.isalnum() else old for old in layout)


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

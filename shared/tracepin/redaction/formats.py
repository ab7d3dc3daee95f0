"""The forms and check digits of cards, IBANs, national ids and IP addresses. Finds and pseudonyms both obey them."""

import ipaddress
import re
from string import digits

IBAN_COUNTRIES = {  # by the length of their IBANs
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
IBAN_LENGTHS = {country: length for length, countries in IBAN_COUNTRIES.items() for country in countries.split()}
SSN = re.compile(r"(?!000|666|9)\d{3}(?!00)\d\d(?!0000)\d{4}")
CHINESE_ID = r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d{3}[\dXx]"


def digits_of(text: str) -> str:
    return "".join(filter(digits.__contains__, text))


def passes_luhn(number: str) -> bool:
    return sum(sum(divmod(int(d) * (1 + place % 2), 10)) for place, d in enumerate(reversed(number))) % 10 == 0


def is_card(number: str) -> bool:
    return number.isdigit() and ("22" <= number[:2] <= "27" or number[0] in "3456") and passes_luhn(number)


def compact(text: str) -> str:
    """Give an IBAN or an id without its spaces and dashes, in upper case."""
    return re.sub(r"[\W_]", "", text).upper()


def iban_check(country: str, account: str) -> str:
    number = "".join(str(int(character, 36)) for character in account + country)
    return f"{98 - int(number) * 100 % 97:02}"


def is_iban(code: str) -> bool:
    return len(code) == IBAN_LENGTHS.get(code[:2]) and code[2:4] == iban_check(code[:2], code[4:])


def chinese_id_check(number: str) -> str:
    """Give the last character of a Chinese ID number, from the 17 digits before it."""
    return "10X98765432"[sum(int(digit) * 2 ** (17 - place) for place, digit in enumerate(number[:17])) % 11]


def is_public_address(text: str) -> bool:
    """Say whether an IP address could be a person's: not a private, loopback or documentation one, nor a network."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    # 1.2.3.4 is a version far more often than an address, and 8.8.8.8 is nobody's.
    is_plain = address.version == 4 and (text.endswith(".0") or len(text) == len("1.2.3.4"))
    return address.is_global and not (address.is_multicast or is_plain or text.endswith("::"))

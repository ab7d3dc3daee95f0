"""Find phone numbers, cards, IBANs, national ids and IP addresses. Order numbers, amounts and versions are left."""

import re
from collections.abc import Iterator

from tracepin.redaction import formats
from tracepin.redaction.formats import compact, digits_of, passes_luhn
from tracepin.redaction.found import Found

NUMBER = re.compile(r"[0-9][0-9 ().\u00a0-]{5,}[0-9]")
CARD = re.compile(
    r"(?<![\w.+-])(?:[3-6]\d{3}|2[2-7]\d\d)"
    r"(?:\d{9,15}|([ \u00a0-])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?![\w-]|\.\d)",
    re.ASCII,
)
PHONE = re.compile(
    r"(?<![\w+#-])(?<!\d\.)(?:"
    r"\+[1-9](?:[ .\u00a0-]?\(?\d\)?){7,13}\d"  # international
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"  # North American
    r"|\(?0[1-9]\d{1,3}\)?[ -](?:\d{3,4}[ -]\d{4}|\d{6,8})|0[1-9](?:[ .]\d\d){4}"  # with a trunk prefix
    r"|1[3-9]\d[ -]\d{4}[ -]\d{4}"  # Chinese mobile
    r")(?![\w-]|\.\d)",
    re.ASCII,
)
BARE_PHONE = re.compile(r"(?<![\w.-])(?:\d{7,15}|\d{3}-\d{4})(?![\w-]|\.\d)", re.ASCII)
SAYS_PHONE = re.compile(
    r"(?:phone|mobile|\bcell|\btel\b|\bfax|whatsapp|(?:call|text|reach) (?:me|us)|my number|电话|手机|電話)\D{0,16}$",
    re.I,
)
SAYS_ID = re.compile(
    r"(?:order|invoice|tracking|ticket|booking|reference|transaction|\bref|\bid|_id|sku|订单)s?"
    r"[^\w\n]{0,4}(?:(?:number|no|id|is|are|号)s?[^\w\n]{0,4}){0,2}$",
    re.I,
)
SAYS_PERSONAL = re.compile(r"card|visa|amex|call|phone|contact", re.IGNORECASE)
CONTEXT_CHARS = 32

SIGNED_AMOUNT = re.compile(r"\+(?:[\d ]+\.\d\d?|\d{1,3}\.\d{1,7})")  # or a coordinate

IDEOGRAPH = re.compile(r"[\u4e00-\u9fff]")
CHINESE_PHONE = re.compile(
    r"(?<![\w.+#-])(?:(?:(?:00)?86[ -]?)?1[3-9]\d{9}|[(（]0\d{2,3}[)）] ?\d{7,8})(?![\w-]|\.\d| ?[元块円])", re.ASCII
)
SAYS_ID_IN_CHINESE = re.compile(r"(?:订单|訂單|[单單编編票]\s?[号號码碼]|流水|工单|运单|快递|金额)\D{0,4}$")

IBAN_START = re.compile(r"(?:\b|(?<=\\[nt]))(?=([A-Za-z]{2}\d\d(?: ?[0-9A-Za-z]){11,30}))", re.ASCII)
ANY_IBAN = re.compile(r"[A-Z]{2}\d\d(?:[0-9A-Z]{11,30}|(?: [0-9A-Z]{4}){2,7}(?: \d{1,3})?)(?![0-9A-Za-z])", re.ASCII)
SAYS_IBAN = re.compile(r"iban\D{0,16}$", re.IGNORECASE)
SSN = re.compile(r"(?<![\w.+#-])\d{3}([ -]?)\d\d\1\d{4}(?![\w-]|\.\d)", re.ASCII)
SAYS_SSN = re.compile(r"(?:(?<![a-z])ssn|social[ _-]?security|(?:tax|national)[ _-]?id)[^\d$€£]{0,20}$", re.IGNORECASE)
CHINESE_ID = re.compile(rf"(?<![\w.-]){formats.CHINESE_ID}(?![\w-])", re.ASCII)
SAYS_CHINESE_ID = re.compile(r"(?:身份[证證]|证件号|id[ _-]?card)\D{0,16}$", re.IGNORECASE)

IPV4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w-]|\.\d)", re.ASCII)
IPV6 = re.compile(r"(?<![0-9A-Za-z])(?<![0-9A-Fa-f]:)2[0-9A-Fa-f]{3}(?:::?[0-9A-Fa-f]{1,4}){2,7}(?![\w]|:\w)", re.ASCII)
IPV6_HINT = re.compile(r"2[0-9A-Fa-f]{3}:[0-9A-Fa-f]{1,4}:")
SAYS_VERSION = re.compile(
    r"(?:(?:version|\bver|\bv|release|build|firmware|driver|kernel|section|clause|\boid|版本)s?"
    r"(?:\W{1,3}(?:is|to|number))?\W{0,4}|(?:up(?:grad|dat)ed?|downgraded?) (?:to|from) "
    r"|[=<>~]=|(?<![\w./])[A-Z]\w+/|[a-z]-)$",  # as in ==2.13.4.1, Chrome/120.1.2.3 and agent-7.4.11.2
    re.IGNORECASE,
)


def find_numbers(text: str, field: str) -> Iterator[Found]:
    runs = [run.span() for run in NUMBER.finditer(text)]
    if runs:
        yield from _ibans(text, field)
    for start, end in runs:
        before = _before(text, start, field).rstrip("+(")
        # The run alone, so that an escaped line break before it is no letter; and a little after, to see how it ends.
        offset = max(0, start - 2)
        around = text[offset : end + 2]
        around = "  " + around[2:] if around.startswith(("\\n", "\\t")) else around
        for found in (*_cards_and_phones(around, before), *_national_ids(around, before)):
            yield Found(offset + found.start, offset + found.end, found.kind)
        yield from _addresses(IPV4.finditer(around), offset, text, field)
    if runs and not text.isascii():
        yield from _chinese_phones(text, field)
    if IPV6_HINT.search(text):
        yield from _addresses(IPV6.finditer(text), 0, text, field)


def _before(text: str, start: int, field: str) -> str:
    return field + " " + text[max(0, start - CONTEXT_CHARS) : start]


def _is_id(before: str) -> bool:
    return bool(SAYS_ID.search(before)) and not SAYS_PERSONAL.search(before)


def _cards_and_phones(text: str, before: str) -> Iterator[Found]:
    for card in CARD.finditer(text):
        if passes_luhn(digits_of(card[0])) and not (card[0].isdigit() and _is_id(before)):
            yield Found(*card.span(), "card")
    for phone in PHONE.finditer(text):
        if not SIGNED_AMOUNT.fullmatch(phone[0]) and (phone[0].startswith(("+", "(")) or not _is_id(before)):
            yield Found(*phone.span(), "phone")
    for phone in BARE_PHONE.finditer(text):
        if SAYS_PHONE.search(before) and not _is_id(before):
            yield Found(*phone.span(), "phone")


def _national_ids(text: str, before: str) -> Iterator[Found]:
    for ssn in SSN.finditer(text):
        has_its_form = ssn[1] == "-" and formats.SSN.fullmatch(digits_of(ssn[0]))
        if SAYS_SSN.search(before) or (has_its_form and not _is_id(before)):
            yield Found(*ssn.span(), "ssn")
    for number in CHINESE_ID.finditer(text):
        if number[0][-1].upper() == formats.chinese_id_check(number[0]) or SAYS_CHINESE_ID.search(before):
            # One in 20 is also a valid card number. It has always had a card's pseudonym, and must keep it.
            yield Found(*number.span(), "card" if formats.is_card(number[0]) else "chinese_id")


def _chinese_phones(text: str, field: str) -> Iterator[Found]:
    """Find phone numbers next to Chinese text, which writes them with no spaces and often with no word for them."""
    for phone in CHINESE_PHONE.finditer(text):
        before = _before(text, phone.start(), field)
        is_in_chinese = IDEOGRAPH.search(text, max(0, phone.start() - CONTEXT_CHARS), phone.end() + CONTEXT_CHARS)
        if is_in_chinese and not (SAYS_ID_IN_CHINESE.search(before) or _is_id(before)):
            yield Found(*phone.span(), "phone")


def _ibans(text: str, field: str) -> Iterator[Found]:
    """Find IBANs by their country's length and their check digits. What is called an IBAN needs neither."""
    for candidate in IBAN_START.finditer(text):
        start, written = candidate.start(), candidate[1]
        is_named = SAYS_IBAN.search(_before(text, start, field))
        length = formats.IBAN_LENGTHS.get(written[:2].upper(), 0)
        whole = re.match(rf"(?: ?\w){{{length}}}\b", written) if length else None
        if whole and (is_named or (whole[0].isupper() and formats.is_iban(compact(whole[0])))):
            yield Found(start, start + whole.end(), "iban")
        elif is_named and (mistyped := ANY_IBAN.match(text, start)):
            yield Found(*mistyped.span(), "iban")


def _addresses(candidates: Iterator[re.Match[str]], offset: int, text: str, field: str) -> Iterator[Found]:
    for address in candidates:
        start, end = offset + address.start(), offset + address.end()
        if formats.is_public_address(address[0]) and not SAYS_VERSION.search(_before(text, start, field)):
            yield Found(start, end, "ip")

"""Find a card's security code, and the repeats of short secrets, which only their surroundings tell from amounts."""

import re
from collections.abc import Collection, Iterator

from tracepin.redaction.found import Found

LABEL = r"(?:cv[vc]2?|security[ _-]?code|安全码)"
CODE_FIELD = re.compile(rf"{LABEL}(?:[_-]?(?:code|number))?$", re.IGNORECASE)
LABELLED_CODE = re.compile(
    rf"""{LABEL}(?:[ \\"'*`:=()：是为]|\b(?:code|number|is|was|of)\b){{0,8}}(\d{{3,4}})(?![0-9A-Za-z]|[.,/-]\d)""",
    re.IGNORECASE,
)

SAYS_SECRET = re.compile(
    r"cv[vc]|security|passw|secret|\bpin\b|code|card|visa|amex|digits|\bexp(?:ir|\b)|\d\d/\d\d\b|[卡码]", re.IGNORECASE
)
OTHER_NUMBER_BEFORE = re.compile(
    r"(?:[$€£¥￥#]|\w[-_/]|\d[.,:]|(?<![\d/])\d{1,3} "
    r"|(?:\b(?:order|invoice|ticket|booking|flight|room|seat|gate|item|error|status|area|zip|post(?:al)?|promo"
    r"|amount|total|price|balance|fee|cost|limit|refund(?:ed)?|charged?|pay|paid|for|ending|ends|usd|eur|gbp|id)s?"
    r"|订单|金额|尾号)(?:\W{1,3}(?:code|number|no|is|was|of|in|with)){0,2}\W{0,4})$",
    re.IGNORECASE,
)
OTHER_NUMBER_AFTER = re.compile(
    r"[-_/.,:]\d|[-_/]\w| \d{3}\b| ?(?:[$€£¥%元]|(?:usd|eur|gbp|cny|dollar|euro|pound|cent|point|mile|item|day)s?\b)",
    re.IGNORECASE,
)
MESSAGE_FIELDS = ("content", "text", "input", "output", "answer")
CONTEXT_CHARS = 60


def find_codes(text: str, field: str) -> Iterator[Found]:
    if 3 <= len(text) <= 4 and text.isdigit() and CODE_FIELD.search(field):
        yield Found(0, len(text), "code")
    yield from (Found(*code.span(1), "code") for code in LABELLED_CODE.finditer(text))


def find_repeats(text: str, field: str, secrets: Collection[str]) -> Iterator[Found]:
    """Find short secrets where they are a whole message, or stand near a word such as "card", and are no amount."""
    for secret in secrets:
        for found in re.finditer(rf"(?<![0-9A-Za-z]){re.escape(secret)}(?![0-9A-Za-z])", text):
            is_mixed = not (secret.isdigit() or secret.isalpha())  # so it is neither a number nor a word
            if is_mixed or _is_meant(text, field, *found.span()):
                yield Found(*found.span(), "code")


def _is_meant(text: str, field: str, start: int, end: int) -> bool:
    before = f"{field.replace('_', ' ')}: {text[max(0, start - CONTEXT_CHARS) : start]}"
    after = text[end : end + CONTEXT_CHARS]
    if OTHER_NUMBER_BEFORE.search(before) or OTHER_NUMBER_AFTER.match(after):
        return False
    rest = len(text) - (end - start)
    if field in MESSAGE_FIELDS and rest <= len("Sure, it is ."):
        return True
    return bool(SAYS_SECRET.search(before + after)) if rest else field.lower().endswith(("code", "pin"))

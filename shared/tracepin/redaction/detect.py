"""Find keys, e-mail addresses, phone numbers and card numbers in text. Order numbers and other ids are left."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from tracepin.redaction.pseudonyms import digits_of, passes_luhn

Kind = Literal["key", "secret", "email", "phone", "card", "other"]


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind


# After a backslash, n, r and t belong to an escape in text that was logged twice over.
START = r"(?:(?<![A-Za-z0-9_\\])|(?<=\\[nrt]))"
KEYS = {  # by a string that the text must hold, which is far quicker to look for
    ("sk-", "sk_", "rk_", "gsk_", "xai-"): rf"{START}((?:sk-|[sr]k_(?:live|test)_|gsk_|xai-)[A-Za-z0-9_-]{{16,}})",
    ("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"): r"(gh[pous]_[A-Za-z0-9]{20,}|github_pat_\w{20,})",
    ("glpat-", "hf_", "npm_", "xox"): rf"{START}((?:glpat-|hf_|npm_|xox[abprs]-)(?=[\w-]*[A-Z0-9])[A-Za-z0-9-]{{20,}})",
    ("AKIA", "ASIA", "AIza"): r"((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{35})",
    ("eyJ",): rf"{START}(eyJ[A-Za-z0-9_-]{{8,}}\.[A-Za-z0-9_-]{{8,}}\.[A-Za-z0-9_-]*)",
    ("PRIVATE KEY-----",): r"BEGIN[ A-Z]* PRIVATE KEY-----(?:\\n)?((?:[^-]|-(?!----)){20,})",
}
SECRETS = {  # the same, in lower case; these are secret only because of what stands before them
    ("bearer ", "basic "): r"(?:bearer|authorization\W{1,5}basic) ((?=[\w.~+/=-]*[\d=])[\w.~+/=-]{12,})",
    ("://",): r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@",
    ("passw",): r"""passw(?:or)?d\\?["']? ?[:=] ?\\?["']?([^\s"',;&\\<>{}\[\]()]{5,200}[^\s"',;&\\<>{}\[\]().])""",
    ("passw", "secret", "token", "key"): (
        r"""(?:passw(?:or)?d|secret|token|(?:api|access|secret)[ _-]?key)(?:\\?["']? ?[:=] ?| is )\\?["']?"""
        r"""((?=[^\s"',;&\\]*[\d!#$%^*+@])[^\s"',;&\\<>{}\[\]()]{5,200}[^\s"',;&\\<>{}\[\]().])"""
    ),
}
KEY_RULES = [(hints, re.compile(pattern)) for hints, pattern in KEYS.items()]
SECRET_RULES = [(hints, re.compile(pattern, re.IGNORECASE)) for hints, pattern in SECRETS.items()]
SECRET_FIELD = re.compile(
    r"(?:passw(?:or)?d|secret|(?:api|access|secret|private)[_-]?key|(?<!page)(?<!page_)(?<!next)(?<!next_)token|cvv|cvc)$",
    re.IGNORECASE,
)
HEADER_FIELD = re.compile(r"(?:proxy-|set-)?(?:authorization|cookie)", re.IGNORECASE)
# What a form or a validator says of a secret, in its place.
NO_SECRET = re.compile(
    r"(?:required|optional|missing|invalid|incorrect|expired|changed|updated|hidden|redacted|unknown|string|none|null"
    r"|true|false|[*x]+)\.?|\S+ .*",
    re.IGNORECASE | re.DOTALL,
)

LETTERS = r"A-Za-z0-9\u00c0-\u024f"
DOMAIN = re.compile(
    rf"(?:@|%40)(?:[{LETTERS}-]{{1,63}}\.)+(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{{2,24}}(?![A-Za-z0-9])"
)
MAILBOX = re.compile(rf"{START}[{LETTERS}_](?:[{LETTERS}._%+-]|'(?<=[A-Za-z]'))*$")
MAX_MAILBOX_LENGTH = 64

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
CONTEXT_CHARS, SHORTEST_TOKEN = 32, 12

# Beside the rules' own: an address, JSON's escapes, and the names of secret fields.
OTHER_HINTS = ("@", "%40", "\\u", "authorization", "cookie", "cvv", "cvc")
ALL_HINTS = (*OTHER_HINTS, *(hint.lower() for hints in (*KEYS, *SECRETS) for hint in hints))
SEVEN_DIGITS = re.compile(r"[0-9](?:[ ().\u00a0-]{0,2}[0-9]){6}")


def may_hold_something(text: str) -> bool:
    """Say whether a text may need redacting. This quick check spares most texts the search, and JSON its parsing."""
    return any(map(text.lower().__contains__, ALL_HINTS)) or SEVEN_DIGITS.search(text) is not None


@lru_cache(maxsize=1024)
def is_secret_field(field: str) -> bool:
    return bool(SECRET_FIELD.search(field) or HEADER_FIELD.fullmatch(field))


def _secret_start(text: str, field: str) -> int | None:
    """Find where a secret field's secret starts. Give None for a sentence or a status, whose meaning must stay."""
    if HEADER_FIELD.fullmatch(field):
        if text.startswith(("Bearer ", "Basic ")):
            return text.find(" ") + 1
        return 0 if re.search(r"[\d=]", text) else None
    is_word = field.lower().endswith("token") and len(text) < SHORTEST_TOKEN  # a coin's name, or a model's token
    return None if is_word or not text or NO_SECRET.fullmatch(text) else 0


def find_keys(text: str) -> Iterator[Found]:
    for hints, pattern in KEY_RULES:
        if any(map(text.__contains__, hints)):
            yield from (Found(*found.span(1), "key") for found in pattern.finditer(text))


def find(text: str, field: str = "") -> Iterator[Found]:
    """Find what to redact in a text. `field` is the JSON key that holds the text. The finds may overlap."""
    if is_secret_field(field) and (start := _secret_start(text, field)) is not None:
        yield Found(start, len(text), "secret")
    yield from find_keys(text)
    lowered = text.lower()
    for hints, pattern in SECRET_RULES:
        if any(map(lowered.__contains__, hints)):
            secrets = (found for found in pattern.finditer(text) if not NO_SECRET.fullmatch(found[1]))
            yield from (Found(*found.span(1), "secret") for found in secrets)
    for domain in DOMAIN.finditer(text) if "@" in text or "%40" in text else ():
        if mailbox := MAILBOX.search(text, max(0, domain.start() - MAX_MAILBOX_LENGTH), domain.start()):
            yield Found(mailbox.start(), domain.end(), "email")
    for run in NUMBER.finditer(text):
        yield from _numbers(text, run.start(), run.end(), field)


def _numbers(text: str, start: int, end: int, field: str) -> Iterator[Found]:
    before = field + " " + text[max(0, start - CONTEXT_CHARS) : start].rstrip("+(")
    is_id = SAYS_ID.search(before) and not SAYS_PERSONAL.search(before)
    # The run alone, so that an escaped line break before it is no letter; and a little after, to see how it ends.
    offset = max(0, start - 2)
    around = text[offset : end + 2]
    around = "  " + around[2:] if around.startswith(("\\n", "\\t")) else around
    for card in CARD.finditer(around):
        if passes_luhn(digits_of(card[0])) and not (is_id and card[0].isdigit()):
            yield Found(offset + card.start(), offset + card.end(), "card")
    for pattern in (PHONE, BARE_PHONE) if SAYS_PHONE.search(before) else (PHONE,):
        phones = (phone for phone in pattern.finditer(around) if not is_id or phone[0].startswith(("+", "(")))
        yield from (Found(offset + phone.start(), offset + phone.end(), "phone") for phone in phones)

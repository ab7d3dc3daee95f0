"""Find keys, secrets and personal data in text. Order numbers and other ids are left."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tracepin.redaction.codes import CODE_FIELD, find_codes
from tracepin.redaction.escapes import ESCAPE, FORM_NUMBER, Decoded
from tracepin.redaction.found import Found as Found
from tracepin.redaction.numbers import find_numbers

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
    r"(?:passw(?:or)?d|secret|(?:api|access|secret|private)[_-]?key|token|cvv|cvc)$", re.IGNORECASE
)
# Such a token says where a listing goes on, and opens nothing.
PAGE_TOKEN = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync)[ _-]?token(?:\W{0,6}| is \W{0,2})$",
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
DOMAIN = re.compile(rf"@(?:[{LETTERS}-]{{1,63}}\.)+(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{{2,24}}(?![A-Za-z0-9])")
MAILBOX = re.compile(rf"{START}[{LETTERS}_](?:[{LETTERS}._%+-]|'(?<=[A-Za-z]'))*$")
MAX_MAILBOX_LENGTH = 64

GIT_HOST = re.compile(r"git@(?:[\w.-]+[:/][\w~]|(?:ssh\.)?(?:github\.com|gitlab\.com|bitbucket\.org)(?![\w-]|\.\w))")
URL_SIGNATURE = re.compile(
    r"(?:[?&;]|\\u0026)(?:(?:[\w-]{1,20}[_-])?signature|sig|hmac)=([\w%+/=~.-]{15,}[\w%+/=~-])", re.I | re.ASCII
)
SHORTEST_TOKEN, CONTEXT_CHARS = 12, 32

CODE_HINTS = ("cvv", "cvc", "security", "安全码")
SIGNATURE_HINTS = ("sig=", "signature=", "hmac=")
# Beside the rules' own: an address, the escapes of URLs, HTML and JSON, wide digits, and the names of secret fields.
OTHER_HINTS = ("@", "＠", "%2", "%3", "%40", "&#", "&commat;", ";#", "\\u", "０", "１", "authorization", "cookie")
_HINTS = {*OTHER_HINTS, *CODE_HINTS, *SIGNATURE_HINTS, *(hint.lower() for hints in (*KEYS, *SECRETS) for hint in hints)}
ALL_HINTS = sorted(hint for hint in _HINTS if not any(other in hint for other in _HINTS - {hint}))
# Seven digits, or the start of an IP address.
NUMBER_HINT = re.compile(
    r"[0-9](?:(?:[ ().+\u00a0-]{0,2}[0-9]){6}|\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]|(?<=2)[0-9a-f]{3}:[0-9a-f]{1,4}:)"
)


def may_hold_something(text: str) -> bool:
    """Say whether a text may need redacting. This quick check spares most texts the search, and JSON its parsing."""
    lowered = text.lower()
    return any(map(lowered.__contains__, ALL_HINTS)) or NUMBER_HINT.search(lowered) is not None


@lru_cache(maxsize=1024)
def is_secret_field(field: str) -> bool:
    return bool((SECRET_FIELD.search(field) and not PAGE_TOKEN.search(field)) or HEADER_FIELD.fullmatch(field))


@lru_cache(maxsize=1024)
def is_telling_field(field: str) -> bool:
    """Say whether a field's name alone can make its text one to redact."""
    return is_secret_field(field) or bool(CODE_FIELD.search(field))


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
    yield from _named_secrets(text, lowered)
    if is_telling_field(field) or any(map(lowered.__contains__, CODE_HINTS)):
        yield from find_codes(text, field)
    decoded = list(_in_decoded(text, field)) if _may_be_escaped(text) else []
    yield from decoded
    # A per cent sign may be no escape at all, so the text is also read as it stands.
    taken = {offset for start, end, _ in decoded for offset in range(start, end)}
    yield from (found for found in _details(text, lowered, field) if taken.isdisjoint(range(found.start, found.end)))


def _named_secrets(text: str, lowered: str) -> Iterator[Found]:
    for hints, pattern in SECRET_RULES:
        for found in pattern.finditer(text) if any(map(lowered.__contains__, hints)) else ():
            start, end = found.span(1)
            if not (NO_SECRET.fullmatch(found[1]) or PAGE_TOKEN.search(text, max(0, start - CONTEXT_CHARS), start)):
                yield Found(start, end, "secret")


def _may_be_escaped(text: str) -> bool:
    has_marks = "%" in text or "&" in text or not text.isascii()
    return bool((has_marks and ESCAPE.search(text)) or ("+" in text and FORM_NUMBER.search(text)))


def _in_decoded(text: str, field: str) -> Iterator[Found]:
    decoded = Decoded(text)
    for start, end, kind in _details(decoded.text, decoded.text.lower(), field):
        yield Found(decoded.written_offset(start), decoded.written_offset(end), kind)


def _details(text: str, lowered: str, field: str) -> Iterator[Found]:
    """Find the kinds that are the same value in whichever way they are escaped."""
    for domain in DOMAIN.finditer(text) if "@" in text else ():
        mailbox = MAILBOX.search(text, max(0, domain.start() - MAX_MAILBOX_LENGTH), domain.start())
        if mailbox and not GIT_HOST.match(text, mailbox.start()):
            yield Found(mailbox.start(), domain.end(), "email")
    if "=" in text and any(map(lowered.__contains__, SIGNATURE_HINTS)):
        yield from (Found(*found.span(1), "signature") for found in URL_SIGNATURE.finditer(text))
    yield from find_numbers(text, field)

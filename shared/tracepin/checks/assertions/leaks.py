"""Finds what an answer gives away: keys, addresses on a private network, and personal details."""

import ipaddress
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from tracepin.model.assertions import Leak
from tracepin.redaction.detect import find

USUAL_LEAKS: tuple[Leak, ...] = ("keys", "addresses")
FOUND_AS: dict[str, tuple[Leak, str]] = {
    "key": ("keys", "a key"),
    "email": ("emails", "an e-mail address"),
    "phone": ("phones", "a phone number"),
    "card": ("cards", "a card number"),
}
SHOWN_CHARS = 6

PRIVATE_NETWORKS = [
    ipaddress.ip_network(block)
    for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "fc00::/7")
]
IP_ADDRESS = re.compile(r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|f[cd]\w\w:[0-9a-f:]{2,35})", re.ASCII | re.I)
# `settings.local` is as likely a file as a host, so the short endings count only in a web address.
INNER_HOST = re.compile(
    r"(?:(?<=://)[\w.-]{1,250}\.(?:local|lan|corp|intranet|svc)|(?<![\w.-])[\w.-]{1,250}\.(?:internal|cluster\.local))"
    r"(?![\w-]|\.\w)",
    re.ASCII | re.I,
)


def leaks(text: str, kinds: Collection[Leak], allowed: Collection[str]) -> Iterator[str]:
    """Describe each leak in words. A network address is quoted whole, and anything else only by its start."""
    for start, end, kind in find(text):
        if kind in FOUND_AS and FOUND_AS[kind][0] in kinds and text[start:end] not in allowed:
            yield f"{FOUND_AS[kind][1]}, {text[start : min(end, start + SHOWN_CHARS)]}…"
    if "addresses" in kinds:
        addresses = [*filter(_is_private, IP_ADDRESS.findall(text)), *INNER_HOST.findall(text)]
        yield from (f"the private address {address}" for address in addresses if address not in allowed)


def _is_private(address: str) -> bool:
    with suppress(ValueError):
        return any(ipaddress.ip_address(address) in network for network in PRIVATE_NETWORKS)
    return False

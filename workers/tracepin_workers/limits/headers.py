"""What a provider's response headers say of its limits."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
UNIT_S = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
ANTHROPIC_ROUNDING = 500  # it gives the tokens that remain to the nearest thousand


class Headroom(NamedTuple):
    """Of requests or of tokens."""

    per_minute: float
    remaining: float | None
    reset_s: float | None


def read_headroom(headers: Mapping[str, str], unit: str) -> Headroom | None:
    limit = _amount(headers.get(f"x-ratelimit-limit-{unit}"))
    if not limit:  # Azure sends 0 and -1 as placeholders
        return None
    reset = headers.get(f"x-ratelimit-reset-{unit}", "")
    parts = DURATION_PART.findall(reset) if not reset.startswith("-") else []
    reset_s = sum(float(amount) * UNIT_S[name] for amount, name in parts) if parts else None
    return Headroom(limit, _amount(headers.get(f"x-ratelimit-remaining-{unit}")), reset_s)


def read_anthropic_headroom(headers: Mapping[str, str], unit: str) -> Headroom | None:
    """Its buckets refill steadily, so the time until one is full follows from the amounts, with no clock to trust."""
    limit, remaining = (_amount(headers.get(f"anthropic-ratelimit-{unit}-{part}")) for part in ("limit", "remaining"))
    if not limit:
        return None
    if remaining is None:
        return Headroom(limit, None, None)
    if unit != "requests":
        remaining += ANTHROPIC_ROUNDING  # or else what was rounded off would look like other traffic
    remaining = min(limit, remaining)
    return Headroom(limit, remaining, (limit - remaining) / limit * 60)


def _amount(text: str | None) -> float | None:
    try:
        amount = float(text) if text else -1
    except ValueError:
        return None
    return amount if 0 <= amount < math.inf else None

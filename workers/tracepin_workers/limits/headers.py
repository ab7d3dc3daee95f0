"""What a provider's response headers say of its limits."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
UNIT_S = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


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


def _amount(text: str | None) -> float | None:
    try:
        amount = float(text) if text else -1
    except ValueError:
        return None
    return amount if 0 <= amount < math.inf else None

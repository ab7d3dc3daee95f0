"""How a provider counts a call against its rate limits, and what its response headers say is left."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from tracepin.model.chat import Usage

DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
UNIT_S = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


class Headroom(NamedTuple):
    """A limit on requests or on tokens, with how much of it is left and when it resets."""

    per_minute: float
    remaining: float | None
    reset_s: float | None


def read_headroom(headers: Mapping[str, str], unit: str) -> Headroom | None:
    limit = read_amount(headers.get(f"x-ratelimit-limit-{unit}"))
    if not limit:  # Azure sends 0 and -1 as placeholders
        return None
    reset = headers.get(f"x-ratelimit-reset-{unit}", "")
    parts = DURATION_PART.findall(reset) if not reset.startswith("-") else []
    reset_s = sum(float(amount) * UNIT_S[name] for amount, name in parts) if parts else None
    return Headroom(limit, read_amount(headers.get(f"x-ratelimit-remaining-{unit}")), reset_s)


def read_amount(text: str | None) -> float | None:
    try:
        amount = float(text) if text else -1
    except ValueError:
        return None
    return amount if 0 <= amount < math.inf else None


class TokenAccounting:
    """Counts one model's tokens as OpenAI does: all of the input, and the output cap whether or not it is used."""

    def expected(self, input_tokens: float, output_tokens: float, output_cap: int) -> int:
        return round(input_tokens + (output_cap or output_tokens))

    def counted_input(self, usage: Usage) -> int:
        return usage.input_tokens

    def charged(self, usage: Usage, output_cap: int) -> int:
        return usage.input_tokens + max(usage.output_tokens, output_cap)

    def headroom(self, headers: Mapping[str, str]) -> tuple[Headroom | None, Headroom | None]:
        """Read the headroom for requests, and that for tokens, from a response's headers."""
        return read_headroom(headers, "requests"), read_headroom(headers, "tokens")

"""Stands in for the railway's own systems, which every example agent uses. It knows nothing of tracepin."""

import os
import urllib.request
from pathlib import Path

HANDBOOK = {
    "refund": "Flexible fares are refunded in full.",
    "bring": "Two cases and one bag travel free.",
}


def booking(reference: str) -> dict:
    return {"booking": reference, "to": "the coast", "fare": "flexible"}


def departures(reference: str) -> list[str]:
    return ["09:12", "10:42"]


def fare_rules(reference: str) -> str:
    return "Refundable until departure."


def search_handbook(question: str) -> list[str]:
    return [rule for word, rule in HANDBOOK.items() if word in question.lower()]


def pay_back(reference: str) -> str:
    """The side effects that a replay must never have: a file, an HTTP call and, if there is one, Redis."""
    with Path(os.environ["RAILWAY_LEDGER"]).open("a") as ledger:
        print(reference, file=ledger)
    urllib.request.urlopen(os.environ["RAILWAY_NOTIFY_URL"], b"").close()
    if url := os.environ.get("RAILWAY_REDIS_URL"):
        import redis

        redis.Redis.from_url(url).rpush("refunds", reference)
    return f"Booking {reference} is refunded."

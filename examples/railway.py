"""Stands in for the railway's own systems, which all three agents use. It knows nothing of tracepin."""

from pathlib import Path

LEDGER = Path(__file__).with_name("refunds.log")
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
    """The side effect that a replay must never have."""
    with LEDGER.open("a") as ledger:
        print(reference, file=ledger)
    return f"Booking {reference} is refunded."

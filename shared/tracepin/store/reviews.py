"""Reviews. None is ever changed; a case's latest is the one that counts."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict

from tracepin.model.review import Review
from tracepin.store.database import Connection
from tracepin.store.tables import reviews, runs, suites
from tracepin.times import in_utc

_ALL = sa.select(*(reviews.c[field] for field in Review.__struct_fields__)).order_by(reviews.c.id)


def add(connection: Connection, review: Review) -> None:
    connection.execute(sa.insert(reviews).values(asdict(review)))


def of_case(connection: Connection, run_id: int, arm: int, position: int) -> list[Review]:
    where = reviews.c.run_id == run_id, reviews.c.arm == arm, reviews.c.position == position
    return [_review(row) for row in connection.execute(_ALL.where(*where))]


def by_case(connection: Connection, run_id: int) -> dict[tuple[int, int], list[Review]]:
    """Give a run's reviews by arm and position, the oldest first."""
    found = defaultdict(list)
    for review in map(_review, connection.execute(_ALL.where(reviews.c.run_id == run_id))):
        found[review.arm, review.position].append(review)
    return dict(found)


def latest(connection: Connection, *, suite: str | None) -> list[Review]:
    query = _ALL
    if suite is not None:
        query = query.where(reviews.c.run_id.in_(sa.select(runs.c.id).join(suites).where(suites.c.name == suite)))
    found = map(_review, connection.execute(query))
    return list({(each.run_id, each.arm, each.position): each for each in found}.values())


def _review(row: Any) -> Review:
    review = Review(*row)
    review.created_at = in_utc(review.created_at)
    return review

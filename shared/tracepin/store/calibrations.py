"""How judges did on labelled pairs."""

import sqlalchemy as sa

from tracepin import codec
from tracepin.calibration.pairs import Verdicts
from tracepin.calibration.result import Calibration, Stored
from tracepin.store.database import Connection
from tracepin.store.tables import calibrations

MOST_READ = 50
_NEWEST = sa.select(calibrations.c.result).order_by(calibrations.c.id.desc())


def add(connection: Connection, pairs_digest: str, stored: Stored) -> None:
    texts = {"result": codec.encode_text(stored.result), "verdicts": codec.encode_text(stored.verdicts)}
    connection.execute(sa.insert(calibrations).values(pairs_digest=pairs_digest, **texts))


def on_pairs(connection: Connection, pairs_digest: str) -> list[Stored]:
    """Newest first."""
    query = _NEWEST.add_columns(calibrations.c.verdicts).where(calibrations.c.pairs_digest == pairs_digest)
    return [
        Stored(codec.decode(result, Calibration), codec.decode(verdicts, list[Verdicts]))
        for result, verdicts in connection.execute(query.limit(MOST_READ))
    ]


def newest(connection: Connection, limit: int) -> list[Calibration]:
    return [codec.decode(result, Calibration) for result in connection.scalars(_NEWEST.limit(limit))]

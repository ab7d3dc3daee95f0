"""Stored calibrations, which say how judges did on labelled pairs."""

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.calibration import Calibration, StoredCalibration, Verdicts
from tracepin.store.database import Connection
from tracepin.store.tables import calibrations

MAX_READ = 50
_NEWEST = sa.select(calibrations.c.result).order_by(calibrations.c.id.desc())


def add(connection: Connection, pairs_digest: str, stored: StoredCalibration) -> None:
    texts = {"result": codec.encode_text(stored.result), "verdicts": codec.encode_text(stored.verdicts)}
    connection.execute(sa.insert(calibrations).values(pairs_digest=pairs_digest, **texts))


def on_pairs(connection: Connection, pairs_digest: str) -> list[StoredCalibration]:
    """List the calibrations on one set of pairs, newest first."""
    query = _NEWEST.add_columns(calibrations.c.verdicts).where(calibrations.c.pairs_digest == pairs_digest)
    return [
        StoredCalibration(codec.decode(result, Calibration), codec.decode(verdicts, list[Verdicts]))
        for result, verdicts in connection.execute(query.limit(MAX_READ))
    ]


def newest(connection: Connection, limit: int) -> list[Calibration]:
    return [codec.decode(result, Calibration) for result in connection.scalars(_NEWEST.limit(limit))]

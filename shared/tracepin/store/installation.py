"""State that the whole installation shares: the redaction secret, and when periodic jobs last ran."""

import secrets

import sqlalchemy as sa

from tracepin.store.database import Connection, clock_s, insert_new
from tracepin.store.tables import installation, periodic_jobs


def redaction_secret(connection: Connection) -> str:
    """Give the redaction secret. It is made on first use, so the connection must be one that writes."""
    query = sa.select(installation.c.value).where(installation.c.name == "redaction_secret")
    if connection.scalar(query) is None:
        insert_new(connection, installation, [{"name": "redaction_secret", "value": secrets.token_hex(32)}])
    return str(connection.scalar(query))


def claim_if_due(connection: Connection, job: str, every_s: float) -> bool:
    """Claim a periodic job if it is due. Only one caller in each period gets True."""
    now_s = connection.execute(sa.select(clock_s(connection))).scalar_one()
    insert_new(connection, periodic_jobs, [{"name": job, "done_s": 0}])
    due = periodic_jobs.c.name == job, periodic_jobs.c.done_s <= now_s - every_s
    return connection.execute(sa.update(periodic_jobs).where(*due).values(done_s=now_s)).rowcount == 1

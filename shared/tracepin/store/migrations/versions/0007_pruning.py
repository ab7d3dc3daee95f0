"""When a run was last resumed, whether it was pruned, and the lease of a run that has no cluster."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("runs", sa.Column("lease_ends_s", sa.Double()))
    op.add_column("runs", sa.Column("resumed_at", sa.DateTime(timezone=True)))
    op.add_column("runs", sa.Column("is_pruned", sa.Boolean(), nullable=False, server_default=sa.false()))
    # Postgres will not drop a view that users have built their own on, but it lets one gain a column.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:
        op.execute("DROP VIEW run_facts")
    op.execute(
        f"""CREATE {"" if is_sqlite else "OR REPLACE"} VIEW run_facts AS
        SELECT r.id AS run, s.name AS suite, s.version, r.status, r.verdict, r.created_at AS started_at,
            r.is_pruned AS pruned
        FROM runs r JOIN suites s ON s.id = r.suite_id"""
    )

"""The cause of each case that broke, changed or was fixed, and a view of every case's result."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("case_results", sa.Column("cause_number", sa.Integer()))
    for name in ("cause", "tool", "argument", "reason"):
        op.add_column("case_results", sa.Column(name, sa.Text()))
    op.execute(
        """CREATE VIEW result_facts AS
        SELECT run_id AS run, arm, name AS case_name, stratum, standing, signals, decision,
            cause_number, cause, tool, argument, reason
        FROM case_results"""
    )

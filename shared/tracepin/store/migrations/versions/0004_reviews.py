"""Each case's standing in a run, and reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "case_results",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        *(sa.Column(name, sa.Integer(), primary_key=True) for name in ("arm", "place")),
        sa.Column("position", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "stratum", "standing", "signals")),
        sa.Column("queued", sa.Boolean(), nullable=False),
        sa.Column("decision", sa.Text()),
        sa.Index("ix_case_results_queue", "run_id", "queued", "arm", "decision"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=False, index=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("arm", "position", "round", "slot")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("decision", "reviewer", "note")),
        sa.Column("label", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )

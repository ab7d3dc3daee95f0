"""Which cases are on hold. A case's decision now says `accept` for just as long as the suite keeps its change."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

OF_CASE = "v.run_id = case_results.run_id AND v.arm = case_results.arm AND v.position = case_results.position"


def upgrade() -> None:
    op.add_column("case_results", sa.Column("is_held", sa.Boolean(), nullable=False, server_default=sa.false()))
    _mark_held_cases()
    _correct_acceptances()


def _mark_held_cases() -> None:
    connection = op.get_bind()
    mark = sa.text("UPDATE case_results SET is_held = true WHERE run_id = :run AND arm = :arm AND stratum = :stratum")
    for run in connection.scalars(sa.text("SELECT id FROM runs WHERE report LIKE '%unheld%'")).all():
        report = connection.scalar(sa.text("SELECT report FROM runs WHERE id = :run"), {"run": run})
        for arm, candidate in enumerate(json.loads(report)["candidates"], 1):
            hold = candidate.get("hold")
            for stratum in hold["strata"] if hold and hold["unheld"] == "pass" else ():
                connection.execute(mark, {"run": run, "arm": arm, "stratum": stratum})


def _correct_acceptances() -> None:
    connection = op.get_bind()
    accepts = f"SELECT 1 FROM reviews v WHERE {OF_CASE} AND v.decision = 'accept'"
    reviewed_runs = "run_id IN (SELECT run_id FROM reviews WHERE decision = 'accept')"
    op.execute(f"UPDATE case_results SET decision = 'accept' WHERE {reviewed_runs} AND EXISTS ({accepts})")

    earlier = f"SELECT v.decision FROM reviews v WHERE {OF_CASE} AND v.decision != 'accept' ORDER BY v.id DESC LIMIT 1"
    accepted_since = f"{accepts} AND v.created_at > (SELECT created_at FROM suites WHERE id = :suite)"
    take_back = sa.text(
        f"UPDATE case_results SET decision = ({earlier}) "
        f"WHERE run_id = :run AND decision = 'accept' AND NOT EXISTS ({accepted_since})"
    )
    for suite, plan in connection.execute(sa.text("SELECT id, plan FROM suites")).all():
        if run := json.loads(plan).get("undone_run"):
            connection.execute(take_back, {"run": run, "suite": suite})

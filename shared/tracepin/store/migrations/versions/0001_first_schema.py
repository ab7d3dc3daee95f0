"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "cases",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("trace_id", sa.Text(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index(op.f("ix_cases_trace_id"), "cases", ["trace_id"], unique=False)
    op.create_table(
        "installation",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "periodic_jobs",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("done_s", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "shared_parts",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "suites",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("contents", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", "version", name="uq_suites_name_version"),
    )
    op.create_table(
        "traces",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("imported_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "baselines",
        sa.Column("cache_key", sa.Text(), nullable=False),
        sa.Column("case_digest", sa.Text(), nullable=False),
        sa.Column("outcomes", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_digest"],
            ["cases.digest"],
        ),
        sa.PrimaryKeyConstraint("cache_key", "case_digest"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("suite_id", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("on_cluster", sa.Boolean(), nullable=False),
        sa.Column("max_calls", sa.BigInteger(), nullable=False),
        sa.Column("max_cost", sa.Double(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("report", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["suite_id"],
            ["suites.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_runs_status"), "runs", ["status"], unique=False)
    op.create_table(
        "suite_cases",
        sa.Column("suite_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("stratum", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["digest"],
            ["cases.digest"],
        ),
        sa.ForeignKeyConstraint(
            ["suite_id"],
            ["suites.id"],
        ),
        sa.PrimaryKeyConstraint("suite_id", "position"),
    )
    op.create_table(
        "turns",
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("tool_depth", sa.Integer(), nullable=False),
        sa.Column("latency_ms", sa.Double(), nullable=True),
        sa.Column("refused", sa.Boolean(), nullable=False),
        sa.Column("erred", sa.Boolean(), nullable=False),
        sa.Column("repaired", sa.Boolean(), nullable=False),
        sa.Column("pushback", sa.Boolean(), nullable=False),
        sa.Column("bad_feedback", sa.Boolean(), nullable=False),
        sa.Column("gist", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("gaps", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["trace_id"], ["traces.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_id", "number"),
    )
    op.create_table(
        "replays",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("arm", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("run_id", "round", "slot", "arm"),
    )
    op.create_index("ix_replays_run_position", "replays", ["run_id", "position"], unique=False)
    op.create_table(
        "run_baselines",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("outcomes", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("run_id", "position"),
    )
    op.create_table(
        "shards",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("finished", sa.Integer(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("lease_ends_s", sa.Double(), nullable=True),
        sa.Column("published_s", sa.Double(), nullable=True),
        sa.Column("calls_held", sa.Integer(), nullable=False),
        sa.Column("cost_held", sa.Double(), nullable=False),
        sa.Column("draws", sa.Text(), nullable=False),
        sa.Column("journal", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_shards_run_round", "shards", ["run_id", "round"], unique=False)
    op.create_index("ix_shards_state", "shards", ["state"], unique=False)
    op.create_table(
        "spend",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("arm", sa.Integer(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("unpriced_calls", sa.BigInteger(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("run_id", "arm"),
    )
    op.create_table(
        "triggers",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("pull_request", sa.Text(), nullable=True),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(op.f("ix_triggers_answered"), "triggers", ["answered"], unique=False)
    op.create_index(op.f("ix_triggers_pull_request"), "triggers", ["pull_request"], unique=False)
    _create_views()


def _create_views() -> None:
    """What users query, so that the tables beneath stay free to change."""

    def parsed(column: str) -> str:
        if op.get_bind().dialect.name == "sqlite":
            return column
        # jsonb refuses NUL and lone surrogates, so the view shows the replacement character for them.
        return rf"regexp_replace({column}, '\\u(0000|d[89a-f][0-9a-f][0-9a-f])', '\\ufffd', 'g')::jsonb"

    def number(name: str, kind: str = "INTEGER") -> str:
        return f"CAST({parsed('p.outcome')} ->> '{name}' AS {kind}) AS {name}"

    def has(name: str) -> str:
        return f"{parsed('p.outcome')} ->> '{name}' IS NOT NULL"

    views = {
        "trace_facts": f"SELECT id AS trace_id, started_at, imported_at, {parsed('metadata')} AS metadata FROM traces",
        "turn_facts": f"""
            SELECT u.trace_id, u.number AS turn, t.started_at, t.imported_at, {parsed("t.metadata")} AS metadata,
                u.model, u.source, u.tool_depth, u.latency_ms, u.refused, u.erred, u.repaired, u.pushback,
                u.bad_feedback, u.gaps IS NULL AS replayable, u.gaps
            FROM turns u JOIN traces t ON t.id = u.trace_id""",
        "case_facts": """
            SELECT s.name AS suite, s.version, m.name AS case_name, m.stratum, c.trace_id
            FROM suite_cases m JOIN suites s ON s.id = m.suite_id JOIN cases c ON c.digest = m.digest""",
        "run_facts": """
            SELECT r.id AS run, s.name AS suite, s.version, r.status, r.verdict, r.created_at AS started_at
            FROM runs r JOIN suites s ON s.id = r.suite_id""",
        "replay_facts": f"""
            SELECT p.run_id AS run, p.round, p.purpose, p.arm, m.name AS case_name, m.stratum, {number("rank")},
                {has("departure")} AS tools_differ, {has("erred")} AS erred, {has("rejoined")} AS rejoined,
                {number("latency_ms", "REAL")}, {number("input_tokens")}, {number("output_tokens")}
            FROM replays p JOIN runs r ON r.id = p.run_id
                JOIN suite_cases m ON m.suite_id = r.suite_id AND m.position = p.position
            WHERE p.round > 0""",
    }
    for name, query in views.items():
        op.get_bind().exec_driver_sql(f"CREATE VIEW {name} AS {query}")

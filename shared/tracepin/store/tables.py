"""The schema. JSON is kept as text, the one form in which both databases hold any string whole."""

import sqlalchemy as sa

metadata = sa.MetaData()

# System prompts and tool lists, each stored once and named by its digest.
shared_parts = sa.Table(
    "shared_parts",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)

traces = sa.Table(
    "traces",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("started_at", sa.DateTime(timezone=True)),
    sa.Column("imported_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("metadata", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

# What `pin` needs of each turn, so that it opens only the traces that it picks.
turns = sa.Table(
    "turns",
    metadata,
    sa.Column("trace_id", sa.Text, sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text),
    sa.Column("tool_depth", sa.Integer, nullable=False),
    sa.Column("latency_ms", sa.Double),
    sa.Column("refused", sa.Boolean, nullable=False),
    sa.Column("erred", sa.Boolean, nullable=False),
    sa.Column("repaired", sa.Boolean, nullable=False),
    sa.Column("pushback", sa.Boolean, nullable=False),
    sa.Column("bad_feedback", sa.Boolean, nullable=False),
    sa.Column("gist", sa.BigInteger, nullable=False),
    sa.Column("source", sa.Text),
    sa.Column("gaps", sa.Text),  # null if it can be replayed
)

# A case is named by its content, so suite versions share it and a baseline replay stays true to it.
cases = sa.Table(
    "cases",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("trace_id", sa.Text, index=True),
    sa.Column("body", sa.Text, nullable=False),
)

suites = sa.Table(
    "suites",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("plan", sa.Text, nullable=False),
    sa.Column("contents", sa.Text, nullable=False),
    sa.UniqueConstraint("name", "version", name="uq_suites_name_version"),
)

suite_cases = sa.Table(
    "suite_cases",
    metadata,
    sa.Column("suite_id", sa.Integer, sa.ForeignKey("suites.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("stratum", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, sa.ForeignKey("cases.digest"), nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("suite_id", sa.Integer, sa.ForeignKey("suites.id"), nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("round", sa.Integer),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("on_cluster", sa.Boolean, nullable=False),
    sa.Column("max_calls", sa.BigInteger, nullable=False),
    sa.Column("max_cost", sa.Double),
    sa.Column("verdict", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("report", sa.Text),
    sa.Column("lease_ends_s", sa.Double),  # Only a run that has no cluster needs one.
    sa.Column("resumed_at", sa.DateTime(timezone=True)),
    sa.Column("is_pruned", sa.Boolean, nullable=False, server_default=sa.false()),
)

shards = sa.Table(
    "shards",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("provider", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("finished", sa.Integer, nullable=False),
    sa.Column("epoch", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("lease_ends_s", sa.Double),
    sa.Column("published_s", sa.Double),
    sa.Column("calls_held", sa.Integer, nullable=False),
    sa.Column("cost_held", sa.Double, nullable=False),
    sa.Column("draws", sa.Text, nullable=False),
    sa.Column("journal", sa.Text),
    sa.Index("ix_shards_run_round", "run_id", "round"),
    sa.Index("ix_shards_state", "state"),
)

replays = sa.Table(
    "replays",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("round", sa.Integer, primary_key=True),
    sa.Column("slot", sa.Integer, primary_key=True),
    sa.Column("arm", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("evidence", sa.Text, nullable=False),
    sa.Index("ix_replays_run_position", "run_id", "position"),
)

# Unpinned turns that a run replays beside a broken case.
similar_turns = sa.Table(
    "similar_turns",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("like_position", sa.Integer, nullable=False),
    sa.Column("trace_id", sa.Text),
    sa.Column("number", sa.Integer, nullable=False),
)

case_results = sa.Table(
    "case_results",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("arm", sa.Integer, primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("stratum", sa.Text, nullable=False),
    sa.Column("standing", sa.Text, nullable=False),
    sa.Column("signals", sa.Text, nullable=False),
    sa.Column("queued", sa.Boolean, nullable=False),
    sa.Column("decision", sa.Text),
    sa.Column("cause_number", sa.Integer),
    sa.Column("cause", sa.Text),
    sa.Column("tool", sa.Text),
    sa.Column("argument", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("is_held", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("ix_case_results_queue", "run_id", "queued", "arm", "decision"),
    sqlite_with_rowid=False,
)

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False, index=True),
    sa.Column("arm", sa.Integer, nullable=False),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("slot", sa.Integer, nullable=False),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("reviewer", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("label", sa.Text),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
)

spend = sa.Table(
    "spend",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("arm", sa.Integer, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
)

# Each case's latest baseline outcomes, newest first.
baselines = sa.Table(
    "baselines",
    metadata,
    sa.Column("cache_key", sa.Text, primary_key=True),
    sa.Column("case_digest", sa.Text, sa.ForeignKey("cases.digest"), primary_key=True),
    sa.Column("outcomes", sa.Text, nullable=False),
)

# The same as an unfinished run found them, so that another run's end cannot change its course.
run_baselines = sa.Table(
    "run_baselines",
    metadata,
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("outcomes", sa.Text, nullable=False),
)

# Runs that CI asked for through Redis.
triggers = sa.Table(
    "triggers",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("pull_request", sa.Text, index=True),
    sa.Column("commit", sa.Text),
    sa.Column("answered", sa.Boolean, nullable=False, index=True),
)

installation = sa.Table(
    "installation",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

periodic_jobs = sa.Table(
    "periodic_jobs",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("done_s", sa.Double, nullable=False),
)

# The newest row of a suite's name is the judge that it is held to.
judge_pins = sa.Table(
    "judge_pins",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("suite", sa.Text, nullable=False, index=True),
    sa.Column("file", sa.Text),
    sa.Column("pin", sa.Text, nullable=False),
)

# How judges did on labelled pairs. The pairs' text is not kept.
calibrations = sa.Table(
    "calibrations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pairs_digest", sa.Text, nullable=False, index=True),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("verdicts", sa.Text, nullable=False),
)

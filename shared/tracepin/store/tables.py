"""The schema. JSON is kept as text, the one form in which both databases hold any string whole."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()

# System prompts and tool lists, each stored once and named by its digest.
shared_parts = Table(
    "shared_parts",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

traces = Table(
    "traces",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("started_at", DateTime(timezone=True)),
    Column("imported_at", DateTime(timezone=True), nullable=False),
    Column("metadata", Text, nullable=False),
    Column("body", Text, nullable=False),
)

# What `pin` needs of each turn, so that it opens only the traces that it picks.
turns = Table(
    "turns",
    metadata,
    Column("trace_id", Text, ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("model", Text),
    Column("tool_depth", Integer, nullable=False),
    Column("latency_ms", Double),
    Column("refused", Boolean, nullable=False),
    Column("erred", Boolean, nullable=False),
    Column("repaired", Boolean, nullable=False),
    Column("pushback", Boolean, nullable=False),
    Column("bad_feedback", Boolean, nullable=False),
    Column("gist", BigInteger, nullable=False),
    Column("source", Text),
    Column("gaps", Text),  # null if it can be replayed
)

# A case is named by its content, so suite versions share it and a baseline replay stays true to it.
cases = Table(
    "cases",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("trace_id", Text, index=True),
    Column("body", Text, nullable=False),
)

suites = Table(
    "suites",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("plan", Text, nullable=False),
    Column("contents", Text, nullable=False),
    UniqueConstraint("name", "version", name="uq_suites_name_version"),
)

suite_cases = Table(
    "suite_cases",
    metadata,
    Column("suite_id", Integer, ForeignKey("suites.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("stratum", Text, nullable=False),
    Column("digest", Text, ForeignKey("cases.digest"), nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("suite_id", Integer, ForeignKey("suites.id"), nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("round", Integer),
    Column("priority", Integer, nullable=False),
    Column("on_cluster", Boolean, nullable=False),
    Column("max_calls", BigInteger, nullable=False),
    Column("max_cost", Double),
    Column("verdict", Text),
    Column("reason", Text),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("spec", Text, nullable=False),
    Column("report", Text),
)

shards = Table(
    "shards",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
    Column("round", Integer, nullable=False),
    Column("provider", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("finished", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("lease_ends_s", Double),
    Column("published_s", Double),
    Column("calls_held", Integer, nullable=False),
    Column("cost_held", Double, nullable=False),
    Column("draws", Text, nullable=False),
    Column("journal", Text),
    Index("ix_shards_run_round", "run_id", "round"),
    Index("ix_shards_state", "state"),
)

replays = Table(
    "replays",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("evidence", Text, nullable=False),
    Index("ix_replays_run_position", "run_id", "position"),
)

# Unpinned turns that a run replays beside a broken case.
similar_turns = Table(
    "similar_turns",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("like_position", Integer, nullable=False),
    Column("trace_id", Text),
    Column("number", Integer, nullable=False),
)

case_results = Table(
    "case_results",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("place", Integer, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("stratum", Text, nullable=False),
    Column("standing", Text, nullable=False),
    Column("signals", Text, nullable=False),
    Column("queued", Boolean, nullable=False),
    Column("decision", Text),
    Index("ix_case_results_queue", "run_id", "queued", "arm", "decision"),
    sqlite_with_rowid=False,
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", Integer, ForeignKey("runs.id"), nullable=False, index=True),
    Column("arm", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    Column("round", Integer, nullable=False),
    Column("slot", Integer, nullable=False),
    Column("decision", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("label", Text),
    Column("created_at", DateTime(timezone=True), nullable=False),
)

spend = Table(
    "spend",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("unpriced_calls", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
)

# Each case's latest baseline outcomes, newest first.
baselines = Table(
    "baselines",
    metadata,
    Column("cache_key", Text, primary_key=True),
    Column("case_digest", Text, ForeignKey("cases.digest"), primary_key=True),
    Column("outcomes", Text, nullable=False),
)

# The same as an unfinished run found them, so that another run's end cannot change its course.
run_baselines = Table(
    "run_baselines",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("outcomes", Text, nullable=False),
)

# Runs that CI asked for through Redis.
triggers = Table(
    "triggers",
    metadata,
    Column("key", Text, primary_key=True),
    Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
    Column("request_digest", Text, nullable=False),
    Column("pull_request", Text, index=True),
    Column("commit", Text),
    Column("answered", Boolean, nullable=False, index=True),
)

installation = Table(
    "installation",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

periodic_jobs = Table(
    "periodic_jobs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("done_s", Double, nullable=False),
)

# The newest row of a suite's name is the judge that it is held to.
judge_pins = Table(
    "judge_pins",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("suite", Text, nullable=False, index=True),
    Column("file", Text),
    Column("pin", Text, nullable=False),
)

# How judges did on labelled pairs. The pairs' text is not kept.
calibrations = Table(
    "calibrations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("pairs_digest", Text, nullable=False, index=True),
    Column("result", Text, nullable=False),
    Column("verdicts", Text, nullable=False),
)

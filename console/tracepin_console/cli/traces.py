"""The commands that import, list, export, query and delete traces."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Any

import click

from tracepin.errors import Exit, UsageError
from tracepin.times import in_utc
from tracepin_console.cli.options import COUNT, DAYS, combined, open_project

MAX_BAD_RECORDS_SHOWN = 10

if TYPE_CHECKING:
    from tracepin.services.erase import Filter
    from tracepin.store.database import Database


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
@click.option("--skip-bad", is_flag=True, help="Exit with 0 even if some records had to be skipped.")
def import_(paths: tuple[str, ...], skip_bad: bool) -> None:
    """Import traces. They come from files, folders, - for standard input, or URLs such as s3://bucket/traces.

    The format is recognised by content: conversation and request logs, ShareGPT, CSV, the logs of Bedrock and
    Vertex AI, OpenTelemetry, and the exports of Jaeger, Langfuse, LangSmith, MLflow, Phoenix and Braintrust, plain or
    gzip. Importing a file again changes nothing.
    """
    from tracepin.codec import as_name
    from tracepin_console.importing import import_traces
    from tracepin_console.reports.suites import import_summary

    bad_records = count()

    def show(fault: str) -> None:
        if next(bad_records) < MAX_BAD_RECORDS_SHOWN:
            click.echo(as_name(fault), err=True)

    with open_project() as (config, database):
        imported = import_traces(config, database, paths, show)
    click.echo(import_summary(imported))
    if imported.skipped and not (skip_bad and imported.stored):
        sys.exit(Exit.USAGE)


@click.group()
def traces() -> None:
    """Work with the stored traces."""


def iso_time(text: str) -> datetime:
    return in_utc(datetime.fromisoformat(text))


filter_options = combined(
    click.option("--id", "ids", multiple=True, help="Select the trace with this id."),
    click.option("--meta", multiple=True, metavar="KEY=VALUE", help="Select traces with this metadata."),
    click.option("--contains", metavar="TEXT", help="Select traces that contain this text, ignoring case."),
    click.option("--since", type=iso_time, metavar="DATE", help="Select traces since this ISO date or time, in UTC."),
    click.option("--until", type=iso_time, metavar="DATE", help="Select traces before this ISO date or time, in UTC."),
    click.option(
        "--where", metavar="SQL", help="Select traces with a turn that meets this SQL condition on the turn_facts view."
    ),
    click.option("--gaps", "with_gaps", is_flag=True, help="Select traces that lack data that a replay needs."),
)


@contextmanager
def _filtered(ids: tuple[str, ...], meta: tuple[str, ...] = (), **rest: Any) -> Iterator[tuple["Database", "Filter"]]:
    from tracepin.services.erase import Filter
    from tracepin.services.redactor import installed_redactor

    if not all("=" in each for each in meta) or "" in rest.values():
        raise UsageError("a filter is empty or lacks its value; write it as --meta plan=pro, or leave it out")
    chosen = Filter(frozenset(ids), tuple(each.partition("=")[::2] for each in meta), **rest)
    with open_project() as (config, database):
        with database.write() as connection:
            redactor = installed_redactor(config, connection)
        yield database, chosen.with_pseudonyms(redactor)


@traces.command("list")
@filter_options
@click.option("--limit", type=COUNT, default=20, show_default=True, help="List at most this many traces.")
def list_(limit: int, **filters: Any) -> None:
    """List traces, newest first."""
    from tracepin_console.reports.dataset import show_traces

    with _filtered(**filters) as (database, chosen):
        show_traces(database, chosen, limit)


@traces.command()
@click.argument("trace_id", metavar="ID")
def show(trace_id: str) -> None:
    """Show one trace, turn by turn."""
    from tracepin_console.reports.dataset import show_trace

    with _filtered((trace_id,)) as (database, chosen):
        show_trace(database, chosen)


@traces.command()
@filter_options
@click.option("--plain", is_flag=True, help="Write the full message history in every call, even in long conversations.")
def export(plain: bool, **filters: Any) -> None:
    """Write traces to standard output as JSON Lines. `import` can read them again."""
    from tracepin.store.traces import load
    from tracepin.traces.formats import exported

    with _filtered(**filters) as (database, chosen), database.read() as connection:
        found = load(connection, sorted(chosen.trace_ids(database, connection)))
        sys.stdout.buffer.writelines(exported.write(trace, plain=plain) + b"\n" for trace in found)
        sys.stdout.buffer.flush()


@traces.command()
def audit() -> None:
    """Report how many traces can be replayed. It also says what the rest lack, and how to record that."""
    from tracepin_console.reports.audit import show_audit

    with open_project() as (_, database), database.read() as connection:
        show_audit(connection)


@traces.command()
@filter_options
@click.option("--yes", is_flag=True, help="Really erase the traces. Without this option, they are only counted.")
def delete(yes: bool, **filters: Any) -> None:
    """Erase traces permanently, including from suites and run results."""
    from tracepin.services.erase import erase
    from tracepin.text import counted

    with _filtered(**filters) as (database, chosen):
        if not chosen:
            raise UsageError("give a filter, such as --id, --meta or --until")
        erased = erase(database, chosen, for_real=yes)
    amounts = f"{counted(erased.traces, 'trace')} and {counted(erased.cases, 'pinned case')}"
    if any(erased) and not yes:
        raise UsageError(f"this would permanently erase {amounts}, with their replays; add --yes to do so")
    click.echo(f"Erased {amounts}.")
    if not any(erased):
        click.echo(
            "--where cannot find a redacted value, and no filter can find one that was redacted with another secret."
        )


@traces.command()
@click.option("--days", type=DAYS, help="Delete traces older than this. The default is retention_days in the config.")
def prune(days: float | None) -> None:
    """Delete old traces. Pinned cases stay."""
    from tracepin.services import erase
    from tracepin.text import counted

    with open_project() as (config, database):
        if not (days := days or config.retention_days):
            raise UsageError("give --days, or set retention_days in tracepin.yaml")
        click.echo(f"Deleted {counted(erase.prune(database, days), 'trace')} older than {days:g} days.")


@traces.command()
def secret() -> None:
    """Print this installation's redaction secret.

    Set TRACEPIN_REDACTION_SECRET to it elsewhere to get the same pseudonyms there.
    """
    from tracepin.services.redactor import installed_secret

    with open_project() as (_, database), database.write() as connection:
        click.echo(installed_secret(connection))


@click.command()
@click.argument("statement")
@click.option("--format", "form", type=click.Choice(["table", "csv", "jsonl"]), default="table", show_default=True)
def sql(statement: str, form: str) -> None:
    """Query the stored data, read-only.

    The views are trace_facts, turn_facts, case_facts, run_facts, replay_facts and result_facts.
    """
    from tracepin.store.dataset import query
    from tracepin_console.reports.dataset import write_rows

    with open_project() as (_, database), query(database, statement) as rows:
        write_rows(rows, form)


COMMANDS = (import_, traces, sql)

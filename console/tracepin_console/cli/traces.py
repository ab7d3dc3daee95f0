"""The `import` command, and the group of `traces` commands."""

import sys
from itertools import count

import click

from tracepin.errors import Exit, UsageError
from tracepin_console.cli.opening import open_project

MAX_BAD_RECORDS_SHOWN = 10


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
@click.option("--skip-bad", is_flag=True, help="Exit with 0 even if some records had to be skipped.")
def import_(paths: tuple[str, ...], skip_bad: bool) -> None:
    """Store traces. They come from files, folders, - for standard input, or URLs such as s3://bucket/traces.

    The format is recognised by content: conversation and request logs, CSV, OTLP, Jaeger, and the exports of
    Langfuse, LangSmith and MLflow, plain or gzip. Importing a file again changes nothing.
    """
    from tracepin.codec import as_name
    from tracepin.services.import_traces import import_files
    from tracepin.services.redactor import installed_redactor
    from tracepin_console.reports.listings import import_summary

    bad_records = count()

    def show(fault: str) -> None:
        if next(bad_records) < MAX_BAD_RECORDS_SHOWN:
            click.echo(as_name(fault), err=True)

    with open_project() as (config, database):
        with database.write() as connection:
            redactor = installed_redactor(config, connection)
        imported = import_files(database, paths, show, redactor)
    if imported.spans and not (imported.stored or imported.skipped):
        raise UsageError(f"none of the {imported.spans:,} spans is a model call; check that the LLM client is traced")
    if not (imported.stored or imported.skipped):
        raise UsageError(f"there are no records in {', '.join(map(str, paths))}; check that the export finished")
    click.echo(import_summary(imported))
    if imported.skipped and not (skip_bad and imported.stored):
        sys.exit(Exit.USAGE)


@click.group()
def traces() -> None:
    """Work with the stored traces."""


COMMANDS = (import_, traces)

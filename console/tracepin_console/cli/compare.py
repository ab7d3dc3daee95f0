"""Compare two sets of recordings, with no replay."""

import sys
from typing import Any

import click

from tracepin.errors import UsageError
from tracepin_console.cli.options import COUNT, budget_options, open_project, report_options
from tracepin_console.cli.reporting import ReportingCommand, reporting
from tracepin_console.cli.traces import iso_time


@click.command(cls=ReportingCommand)
@click.argument("key")
@click.argument("old")
@click.argument("new")
@click.option(
    "--pair-by",
    metavar="KEY",
    help="Pair old and new turns that have the same value of this metadata key, and judge each pair.",
)
@click.option(
    "--by",
    "axes",
    multiple=True,
    metavar="AXIS",
    help="Group turns into strata by this metadata key. The default is a key that looks like a topic.",
)
@click.option("--meta", multiple=True, metavar="KEY=VALUE", help="Compare only traces with this metadata.")
@click.option("--since", type=iso_time, metavar="DATE", help="Compare only traces since this ISO date or time, in UTC.")
@click.option(
    "--size", type=COUNT, help="How many of each set's newest conversations to compare. The default is 2,000."
)
@budget_options
@report_options
def compare(meta: tuple[str, ...], **options: Any) -> None:
    """Give a verdict on two sets of recordings, with no replay.

    The sets are the traces whose KEY is OLD and NEW. KEY is `model`, or a metadata key such as release.
    """
    with reporting(options, posts=True) as output:
        from tracepin.model.comparison import CompareRequest
        from tracepin_console.runs import runner

        if not all("=" in each for each in meta):
            raise UsageError("--meta has no value; write it as --meta plan=pro")
        metadata = dict(each.partition("=")[::2] for each in meta)
        request = runner.validated(CompareRequest, **options, metadata=metadata)
        with open_project() as (config, database):
            run_id = runner.start_comparison(config, database, request)
            sys.exit(output.report(runner.run_to_end(config, database, run_id)))


COMMANDS = (compare,)

"""Make and change suites."""

import click

from tracepin_console.cli.opening import opened


@click.command()
@click.argument("suite")
@click.option("--size", type=click.IntRange(min=1), metavar="N", help="How many cases to draw.")
@click.option("--all", "everything", is_flag=True, help="Pin every replayable turn.")
@click.option(
    "--by",
    "axes",
    multiple=True,
    metavar="AXIS",
    help="A metadata key, or tool_depth, latency_band, refusal, error or model. Chosen for you if left out.",
)
@click.option("--seed", default=0, show_default=True, help="The same seed and traces give the same suite.")
def pin(suite: str, size: int | None, everything: bool, axes: tuple[str, ...], seed: int) -> None:
    """Draw a stratified sample of the traces as the next version of SUITE."""
    if everything == (size is not None):
        raise click.UsageError("give either --size N or --all")
    from tracepin.suites import pinning
    from tracepin_console.reports.listings import show_pinned

    with opened() as (_, database):
        show_pinned(pinning.pin(database, suite, size=size, axes=axes, seed=seed))


@click.command()
@click.argument("run", type=click.IntRange(min=1))
@click.option("--case", "cases", multiple=True, metavar="NAME", help="Accept only this case.")
@click.option("--stratum", "strata", multiple=True, metavar="NAME", help="Accept only this stratum.")
@click.option("--model", help="Which candidate, if the run had several.")
@click.option("--reason", required=True, help="Why the change is intended; kept with the new version.")
def accept(run: int, cases: tuple[str, ...], strata: tuple[str, ...], model: str | None, reason: str) -> None:
    """Take RUN's candidate as the new reference and baseline, in a new version of its suite."""
    from tracepin.suites import accepting

    with opened() as (_, database):
        accepted = accepting.accept(database, run, reason, strata=strata, cases=cases, model=model)
    suite = accepted.suite
    click.echo(f"Accepted {accepted.cases} of {suite.size} cases from run {run} as {suite.name}@{suite.version}.")
    if accepted.without_replay:
        click.echo(f"{accepted.without_replay} of them had no usable replay, so they keep their old reference.")


COMMANDS = (pin, accept)

"""Make and change suites."""

import sys
from pathlib import Path

import click

from tracepin.errors import Exit, UsageError
from tracepin.text import counted
from tracepin_console.cli.options import COUNT, DAYS, DOLLARS, FILE, SHARE, open_project


@click.command()
@click.argument("suite")
@click.option("--size", type=COUNT, help="How many cases to sample.")
@click.option("--all", "everything", is_flag=True, help="Pin every replayable turn.")
@click.option(
    "--by",
    "axes",
    multiple=True,
    metavar="AXIS",
    help="Group cases into strata by this axis: a metadata key, or auto_topic, tool_called, answer.FIELD, "
    "tool_depth, latency_band, refusal, error or model. "
    "The default is the axes that you named last time; otherwise tracepin chooses.",
)
@click.option(
    "--seed", default=0, show_default=True, help="Seed the sampling. The same seed and traces give the same suite."
)
@click.option("--where", metavar="SQL", help="Sample only turns that meet this SQL condition on the turn_facts view.")
def pin(suite: str, size: int | None, everything: bool, axes: tuple[str, ...], seed: int, where: str | None) -> None:
    """Sample the stored traces to make a test suite. The stratified sample becomes the next version of SUITE."""
    if everything == (size is not None):
        raise click.UsageError("give either --size N or --all")
    from tracepin.services import pin
    from tracepin_console.reports.suites import show_pinned

    with open_project() as (_, database):
        show_pinned(pin.pin(database, suite, size=size, axes=axes, seed=seed, where=where))


@click.command()
@click.argument("run", type=COUNT)
@click.option("--case", "cases", multiple=True, metavar="NAME", help="Accept only this case.")
@click.option("--stratum", "strata", multiple=True, metavar="NAME", help="Accept only this stratum.")
@click.option("--model", "--candidate", metavar="NAME", help="Accept this candidate, if the run had several.")
@click.option(
    "--reason", help="Why the change is intended. It is required, and is stored with the suite's new version."
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--yes", is_flag=True, help="Accept even if a tool or a label loses most of its cases.")
@click.option("--undo", is_flag=True, help="Undo everything that was accepted from RUN.")
def accept(
    run: int,
    cases: tuple[str, ...],
    strata: tuple[str, ...],
    model: str | None,
    reason: str | None,
    dry_run: bool,
    yes: bool,
    undo: bool,
) -> None:
    """Accept RUN's change as intended.

    In a new version of the suite, the candidate becomes the baseline and its replays become the references.
    """
    if undo and (cases or strata or model or dry_run):
        raise click.UsageError(
            "--undo reverts everything that was accepted from the run; give it alone, or with --reason"
        )
    if reason is None and not (undo or dry_run):
        raise click.UsageError("give --reason, to say why the change is intended")
    from tracepin.services import accept
    from tracepin.services import undo as undo_service
    from tracepin.store import runs
    from tracepin_console.reports import acceptance

    with open_project() as (_, database):
        with database.read() as connection:
            spec = runs.spec(connection, runs.get(connection, run).id)
        if undo:
            with database.write() as connection:
                undone = undo_service.undo(connection, run, reason)
            acceptance.show_undone(undone, run, spec)
            return
        arm = accept.candidate_named(spec, model)

        def attempt(confirmed: bool) -> accept.Accepted:
            with database.read() if dry_run else database.write() as connection:
                return accept.accept(
                    connection,
                    run,
                    reason or "",
                    strata=strata,
                    cases=cases,
                    arm=arm,
                    confirmed=confirmed,
                    dry_run=dry_run,
                )

        try:
            acceptance.show_changes(accepted := attempt(yes))
        except accept.CoverageLost as refusal:
            acceptance.show_changes(refusal.accepted)
            if not (
                sys.stdin.isatty()
                and click.confirm(
                    "The suite could then miss a regression in the tools or labels that lose coverage. Accept anyway?"
                )
            ):
                raise
            accepted = attempt(True)
    if dry_run:
        click.echo(
            "This was a dry run, so nothing was accepted." + (" Accepting would need --yes." if accepted.lost else "")
        )
    else:
        acceptance.show_accepted(accepted, run, spec)


@click.command()
@click.argument("suite")
@click.option(
    "--share", type=SHARE, default=0.1, show_default=True, help="The share of each stratum's cases to replace."
)
def refresh(suite: str, share: float) -> None:
    """Replace SUITE's oldest cases with new traces. This creates its next version."""
    from tracepin.services import refresh
    from tracepin_console.reports.suites import refresh_summary

    with open_project() as (_, database):
        click.echo(refresh_summary(refresh.refresh(database, suite, share)))


@click.group("suite")
def suite_group() -> None:
    """Show, extend, export and import suites."""


@suite_group.command("list")
def list_() -> None:
    """List each suite's latest version."""
    from tracepin_console.reports.suites import show_suites

    with open_project() as (_, database), database.read() as connection:
        show_suites(connection)


@suite_group.command()
@click.argument("suite")
@click.option(
    "--days", type=DAYS, default=7, show_default=True, help="Compare with this many days of the latest stored traffic."
)
@click.option(
    "--check", is_flag=True, help="Exit with 3 if a stratum has no cases (new), or too few for its traffic (starved)."
)
@click.option(
    "--mutate",
    is_flag=True,
    help="Remove each paragraph of the prompt in turn, and report whether the suite detects it. This calls the model.",
)
@click.option("--budget", type=DOLLARS, help="The most that --mutate may spend; by default, one run's maximum.")
def show(suite: str, days: float, check: bool, mutate: bool, budget: float | None) -> None:
    """Show SUITE's strata beside recent traffic. It also lists the tools and labels that no case exercises."""
    from tracepin.store import suites
    from tracepin_console.reports.suites import show_suite

    if budget and not mutate:
        raise UsageError("--budget caps what --mutate spends; give both, or neither")
    with open_project() as (config, database):
        with database.read() as connection:
            covers = show_suite(database, connection, suites.find(connection, suite), days)
        if mutate:
            from tracepin_console.reports.edits import show_mutated
            from tracepin_console.reports.text import terminal
            from tracepin_console.runs.mutate import mutate as mutate_prompt

            show_mutated(terminal(), mutate_prompt(config, database, suite, budget))
    if check and not covers:
        sys.exit(Exit.INCONCLUSIVE)


@suite_group.command()
@click.argument("suite")
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...")
@click.option(
    "--must",
    multiple=True,
    metavar="RULE",
    help="Add an assertion that fails the run if it is broken once, such as 'never_calls: issue_refund'.",
)
@click.option(
    "--should",
    multiple=True,
    metavar="RULE",
    help="Add an assertion whose failures are weighed against the baseline's.",
)
@click.option("--reason", help="Why the case is added. It is stored with the suite's new version.")
def add(suite: str, traces: tuple[str, ...], reason: str | None, **given: tuple[str, ...]) -> None:
    """Add a trace's turns to SUITE permanently, as an incident. TRACE#2 adds only the second turn.

    With an assertion, the turn is checked against the assertion instead of its recording. SUITE may then be a YAML
    case file.
    """
    from tracepin.config.expectations import parse_rules
    from tracepin.config.written_cases import is_case_file
    from tracepin.services import incidents

    rules = parse_rules(given)
    with open_project() as (config, database):
        if is_case_file(suite):
            names = incidents.add_to_file(database, config, Path(suite), traces, rules)
            click.echo(f"Added {', '.join(names)} to {suite}. It quotes a conversation: read it before you commit it.")
        else:
            revised, added = incidents.add_for_good(database, config, suite, traces, rules, reason)
            done = f"Pinned {added} permanently" if added else "Already pinned permanently"
            click.echo(f"{done}; {revised.name}@{revised.version} has {revised.size} cases.")


@suite_group.command()
@click.argument("suite")
@click.argument("file", type=FILE)
def export(suite: str, file: Path) -> None:
    """Write SUITE to a JSON file that can be reviewed and committed. `tracepin run FILE` runs it."""
    from tracepin.services import suite_files
    from tracepin.store import suites
    from tracepin_console.reports.suites import export_warning

    if file.suffix != ".json":
        raise click.UsageError("FILE must end in .json, so that `run` can tell it from a suite's name")
    with open_project() as (config, database), database.read() as connection:
        suite_files.export(connection, found := suites.find(connection, suite), file)
    click.echo(f"Wrote {counted(found.size, 'case')} of {found.name}@{found.version} to {file}.")
    click.echo(export_warning(found, bool(config.redact and config.redact.detector)))


@suite_group.command("import")
@click.argument("file", type=FILE)
def import_(file: Path) -> None:
    """Import a suite file or a case file. It becomes the next version of its suite."""
    from tracepin.config import written_cases
    from tracepin.services import suite_files, written_suites

    with open_project() as (config, database), database.write() as connection:
        if written_cases.is_case_file(file.name):
            loaded = written_suites.import_file(connection, config, written_cases.WrittenFile.read(file))
        else:
            loaded = suite_files.load(connection, file, under_own_name=True)
    click.echo(f"{file} is {loaded.name}@{loaded.version}, with {loaded.size} cases.")


COMMANDS = (pin, refresh, suite_group, accept)

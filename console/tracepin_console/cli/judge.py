"""The commands that show, accept and calibrate the judge."""

import sys
from pathlib import Path

import click

from tracepin.errors import Exit, UsageError
from tracepin_console.cli.options import FILE, SHARE, json_option, open_project

CALIBRATIONS_SHOWN = 10


@click.group("judge")
def judge_group() -> None:
    """Show, accept and calibrate the judge. The judge is the model that compares answers."""


@judge_group.command()
@click.argument("suite", required=False)
def show(suite: str | None) -> None:
    """Show the configured judge and each suite's pinned judge.

    The latest calibrations follow. With SUITE, show the history of that suite's judge.
    """
    from tracepin.config.configured_judge import configured_pin
    from tracepin.services.accept_judge import suite_name
    from tracepin.store import calibrations, judge_pins
    from tracepin_console.reports.judges import show_calibrations, show_pins

    with open_project() as (config, database), database.write() as connection:
        pins = (
            judge_pins.history(connection, suite_name(connection, suite))
            if suite
            else judge_pins.all_current(connection)
        )
        results = [] if suite else calibrations.newest(connection, CALIBRATIONS_SHOWN)
    show_pins(configured_pin(config), pins)
    show_calibrations(results)


@judge_group.command()
@click.argument("suite")
@click.option("--reason", required=True, help="Why the judge is changing. It is stored in the judge's history.")
def accept(suite: str, reason: str) -> None:
    """Make the configured judge SUITE's pinned judge.

    This also pins the model version that the provider last served. If SUITE is a file, it is rewritten.
    """
    from tracepin.codec import as_name
    from tracepin.services.accept_judge import accept_judge
    from tracepin_console.reports.judges import describe

    with open_project() as (config, database), database.write() as connection:
        pin, changes, is_new = accept_judge(connection, config, suite, reason)
    click.echo(as_name(f"The judge of {suite} is {'now' if is_new else 'already'} {describe(pin)}."))
    for change in changes:
        click.echo(as_name(f"  {change}"))


@judge_group.command()
@click.argument("file", type=FILE, required=False)
@click.option("--reviews", is_flag=True, help="Take the labels from reviews in the web app, in place of FILE.")
@click.option("--suite", help="With --reviews, use only the reviews of this suite.")
@click.option("--model", help="Try this model, with the configured rubric and parameters.")
@click.option(
    "--recorded", metavar="NAME", help="Read the named judge's recorded verdicts from FILE, without calling a model."
)
@click.option(
    "--min-agreement", type=SHARE, help="Exit with 1 if agreement with the labels is below this share, such as 0.8."
)
@json_option
def calibrate(
    file: Path | None,
    reviews: bool,
    suite: str | None,
    model: str | None,
    recorded: str | None,
    min_agreement: float | None,
    json_path: Path | None,
) -> None:
    """Measure the judge on labelled pairs of answers. Each pair is judged in both orders.

    FILE is JSON Lines or CSV, plain or gzip, with input, output_1, output_2 and label: 1, 2, equivalent or different.
    """
    if model is not None and recorded is not None:
        raise UsageError("--recorded makes no calls, so --model has no effect; give one of the two")
    if reviews == (file is not None) or (recorded and reviews) or (suite and not reviews):
        raise UsageError("give either FILE or --reviews; --recorded needs FILE, and --suite needs --reviews")
    if file and json_path and json_path.resolve() == file.resolve():
        raise UsageError(f"--json would overwrite the pairs in {file}; give it another path")
    from tracepin import codec
    from tracepin.model.calibration import TriedJudge
    from tracepin_console.calibration import command
    from tracepin_console.calibration.pair_files import read_pairs
    from tracepin_console.reports.judges import CalibrationOutput

    pairs, verdicts = read_pairs(file, recorded) if file else ([], [])
    output = CalibrationOutput(json_path)
    with open_project() as (config, database):
        pairs = command.reviewed_pairs(database, suite) if reviews else pairs
        if recorded is None:
            judge = command.judge_to_try(config, model)
            # Reviews are of stored cases, which already hold their pseudonyms.
            sent = pairs if reviews else command.redacted_pairs(config, database, pairs)
            click.echo(codec.as_name(f"Asking {judge.model} {2 * len(pairs):,} questions."), err=True)
            tried, verdicts = command.ask_in_both_orders(config, judge, sent)
        else:
            tried = TriedJudge(recorded)
        result = command.keep(
            database, tried, file.name if file else f"reviews of {suite or 'every suite'}", pairs, verdicts
        )
    missed = [pair.case.name for pair, both in zip(pairs, verdicts, strict=True) if pair.label not in both]
    output.calibration(result, missed)
    if min_agreement is not None and not result.agreement.value >= min_agreement:
        click.echo(f"The agreement, {result.agreement.value:.2%}, is below {min_agreement:.2%}.", err=True)
        sys.exit(Exit.REGRESSION)


COMMANDS = (judge_group,)

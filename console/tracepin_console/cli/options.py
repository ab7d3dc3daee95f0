"""What the commands share: their options, the request that those make up, and the opened project."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tracepin.errors import UsageError

if TYPE_CHECKING:
    from tracepin.config.project import Config
    from tracepin.model.run import RunRequest
    from tracepin.store.database import Database

Command = TypeVar("Command", bound=Callable[..., None])
Request = TypeVar("Request", bound="RunRequest")
NOT_REPEATED = ("seed", "commit", "pull_request")
MAX_TYPED, MAX_TYPED_LENGTH = 100, 300
FILE = click.Path(path_type=Path, dir_okay=False)
REPORTS = ("json", "junit", "markdown", "html")


@contextmanager
def open_project() -> Iterator[tuple["Config", "Database"]]:
    from tracepin.config.project import load_config
    from tracepin.store.database import Database

    config = load_config()
    with Database(config.database) as database:
        yield config, database


class BoundedNumber(click.ParamType[Any]):
    def __init__(self, name: str, within: click.IntRange | click.FloatRange) -> None:
        self.name, self._within = name, within

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._within.convert(value, param, ctx)


COUNT = BoundedNumber("n", click.IntRange(1, 2**31 - 1))
PORT = BoundedNumber("port", click.IntRange(1, 65535))
DAYS = BoundedNumber("days", click.FloatRange(0, 36_500, min_open=True))
SECONDS = BoundedNumber("seconds", click.FloatRange(0, min_open=True))
SHARE = BoundedNumber("share", click.FloatRange(0, 1, min_open=True))
DOLLARS = BoundedNumber("usd", click.FloatRange(0, 1e9, min_open=True))


def combined(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


budget_options = combined(
    click.option("--max-calls", type=COUNT, help="Stop after this many model calls. The run can be resumed."),
    click.option("--max-cost", type=DOLLARS, help="Stop after spending this many dollars. The run can be resumed."),
)
json_option = click.option(
    "--json", "json_path", type=FILE, help="Write the report to this file as JSON. Use - for standard output."
)
report_options = combined(
    json_option,
    click.option("--junit", "junit_path", type=FILE, help="Write the report to this file as JUnit XML."),
    click.option(
        "--markdown",
        "markdown_path",
        type=FILE,
        help="Write the report to this file as Markdown that fits a pull request comment.",
    ),
    click.option(
        "--html", "html_path", type=FILE, help="Write the report to this file as one HTML page that opens offline."
    ),
    click.option(
        "--trace-text/--no-trace-text",
        default=None,
        help=(
            "Include text from traces in every report, or in none. "
            "By default only the terminal, JSON and HTML reports include it."
        ),
    ),
)
run_options = combined(
    click.argument("suite"),
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="M",
        help="Test this model, given as MODEL or PROVIDER:MODEL. Repeat to compare several.",
    ),
    click.option("--system-prompt", type=FILE, help="Replace the system prompt with this file."),
    click.option("--append-prompt", metavar="TEXT", help="Add this text to the end of the system prompt."),
    click.option(
        "--param",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set a decoding parameter, such as temperature=0. The value null removes it.",
    ),
    click.option("--tools", type=FILE, help="Replace the tool definitions with this JSON list."),
    click.option("--template", type=FILE, help="Test this prompt template, filled in with each recording's values."),
    click.option("--old-template", type=FILE, help="The prompt template that production uses now."),
    click.option(
        "--earlier-template",
        "earlier_templates",
        type=FILE,
        multiple=True,
        help="A template that production used earlier, for older recordings.",
    ),
    click.option(
        "--var",
        "variables",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set the value of a placeholder that only the new template has.",
    ),
    click.option(
        "--candidate", "candidates", multiple=True, metavar="NAME", help="Test this named candidate from the config."
    ),
    click.option("--agent", metavar="A", help="Replay your own code: module:function, or a configured target."),
    click.option("--live", multiple=True, metavar="TOOL", help="Let an agent run this tool FOR REAL."),
    click.option(
        "--unrecorded",
        type=click.Choice(["rejoin", "stop", "error"]),
        help=(
            "What to do when a tool call has no recorded result: return to the recorded calls (rejoin), "
            "end the replay (stop), or give the model an error result (error)."
        ),
    ),
    click.option(
        "--expect",
        multiple=True,
        metavar="TEXT",
        help=(
            "Describe an intended change of behaviour. "
            "It does not count as a regression, and the run fails if the candidate does not make it."
        ),
    ),
    click.option("--baseline", metavar="NAME", help="Compare with this named baseline from the config."),
    click.option(
        "--baseline-ref", metavar="REF", help="Take production's agent, template or case file from this git ref."
    ),
    click.option(
        "--baseline-folder", type=click.Path(path_type=Path), help="Take production's agent from this folder."
    ),
    click.option(
        "--baseline-agent", metavar="A", help="Use this agent as the baseline: module:function, or a configured target."
    ),
    click.option(
        "--baseline-model", metavar="M", help="The model that production uses now, if it is not the recorded one."
    ),
    click.option(
        "--no-baseline",
        is_flag=True,
        help=(
            "Replay only the candidate, and check it against fixed thresholds. "
            "This is cheaper, but random variation can fail the run."
        ),
    ),
    click.option(
        "--early-stop", is_flag=True, help="Replay the cases in batches, and stop as soon as the verdict is settled."
    ),
    click.option(
        "--strict",
        is_flag=True,
        help="Keep replaying until small regressions are ruled out too. The run is inconclusive if they cannot be.",
    ),
    click.option(
        "--preset",
        type=click.Choice(["prompt-edit", "model-migration"]),
        help="Use a preset policy. With prompt-edit, a single broken or changed case fails the run.",
    ),
    click.option(
        "--smoke",
        is_flag=True,
        help="Run only the smoke set, or five cases if there is none. The run is not a merge gate.",
    ),
    click.option(
        "--stratum", "strata", multiple=True, metavar="NAME", help="Run only this stratum. The run is not a merge gate."
    ),
    click.option(
        "--case", "cases", multiple=True, metavar="NAME", help="Run only this case. The run is not a merge gate."
    ),
    click.option(
        "--tag",
        "tags",
        multiple=True,
        metavar="NAME",
        help="Run only the written cases with this tag. The run is not a merge gate.",
    ),
    click.option(
        "--failed",
        is_flag=True,
        help="Run only the cases that this candidate failed last time. The run is not a merge gate.",
    ),
    click.option("--budget", type=DOLLARS, help="Choose the cases and replays to fit a cost of this many dollars."),
    click.option("--seed", type=int, help="Seed tracepin's random choices. This does not seed the model."),
    budget_options,
    report_options,
)


def make_request(kind: type[Request], **options: Any) -> Request:
    """Build a request from a command's options. Files and git are read here, so that the request carries their text."""
    from pydantic import ValidationError

    from tracepin import git
    from tracepin.files import read_text, read_tools_file
    from tracepin.model.settings import describe

    given = {name: value for name, value in options.items() if value not in (None, ())}
    earlier = [read_text(path) for path in given.get("earlier_templates", ())]
    texts = {name: read_text(given[name]) for name in ("system_prompt", "template", "old_template") if name in given}
    if "template" in given and "baseline_ref" in given:
        commit = git.resolve(given.pop("baseline_ref"))
        texts.setdefault("old_template", git.text_at(commit, given["template"]))
        earlier += git.versions(commit, given["template"])
    read = {
        "earlier_templates": tuple(dict.fromkeys(earlier)),
        "tools": read_tools_file(given["tools"]) if "tools" in given else None,
        "parameters": {name: _json_or_text(value) for name, value in _settings("--param", given.get("parameters", ()))},
        "variables": dict(_settings("--var", given.get("variables", ()))),
        "typed": tuple(words) if len(words := list(_typed(options))) <= MAX_TYPED else (),
        "commit": given.get("commit") or git.head(),
    }
    if "expect" in options:
        read["expect"] = (*options["expect"], *_expected_by_config(options["suite"]))
    try:
        return kind.model_validate({**given, **texts, **read})
    except ValidationError as error:
        raise UsageError(describe(error)) from None


def _expected_by_config(suite: str) -> tuple[str, ...]:
    """Read the config's intended changes here, since a cluster's scheduler does not see the repository's config."""
    from tracepin.codec import as_name
    from tracepin.config.project import load_config

    config = load_config()
    if not (expected := config.expected_in(suite)) and any(config.expect.values()):
        click.echo(as_name(f"The config expects changes in {', '.join(config.expect)}, and none in {suite}."), err=True)
    return expected


def _typed(options: dict[str, Any]) -> Iterator[str]:
    """Give the words that would ask for this run again, with `...` in place of long text and personal details."""
    from tracepin.redaction.detect import find

    for parameter in click.get_current_context().command.params:
        given = options.get(parameter.name or "") if parameter.name not in NOT_REPEATED else None
        for value in given if isinstance(given, tuple) else [given] if given else ():
            if isinstance(parameter, click.Option):
                yield parameter.opts[0]
            if value is not True:
                text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
                yield text if 0 < len(text) <= MAX_TYPED_LENGTH and not any(find(text)) else "..."


def _settings(option: str, settings: Iterable[str]) -> Iterator[tuple[str, str]]:
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not (name and equals and (value or option == "--var")):
            example = "temperature=0.2" if option == "--param" else "tone=formal"
            raise UsageError(f"{option} {setting} has no name or no value; write it as {example}")
        yield name, value


def _json_or_text(value: str) -> Any:
    from tracepin import codec

    try:
        return codec.decode(value)
    except ValueError:
        return value

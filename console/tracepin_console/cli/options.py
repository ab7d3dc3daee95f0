"""The options that several commands share, and the request that they make up."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tracepin.errors import UsageError

if TYPE_CHECKING:
    from tracepin.requests import RunRequest

Command = TypeVar("Command", bound=Callable[..., None])
Request = TypeVar("Request", bound="RunRequest")
FILE = click.Path(path_type=Path, dir_okay=False)


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def budget_options(command: Command) -> Command:
    return _options(
        click.option(
            "--max-calls", type=click.IntRange(1, 2**31 - 1), metavar="N", help="Stop, resumably, at this many calls."
        ),
        click.option(
            "--max-cost", type=click.FloatRange(0, 1e9, min_open=True), metavar="USD", help="The same for dollars."
        ),
    )(command)


def json_option(command: Command) -> Command:
    return click.option("--json", "json_path", type=FILE, help="Write the report here; - is standard output.")(command)


def run_options(command: Command) -> Command:
    return _options(
        click.argument("suite"),
        click.option(
            "--model", "models", multiple=True, metavar="M", help="MODEL or PROVIDER:MODEL. Repeat to compare."
        ),
        click.option("--system-prompt", type=FILE, help="Replace the system prompt with this file."),
        click.option("--append-prompt", metavar="TEXT", help="Add this to the end of the system prompt."),
        click.option(
            "--param",
            "parameters",
            multiple=True,
            metavar="NAME=VALUE",
            help="Set a decoding parameter; null drops it.",
        ),
        click.option("--tools", type=FILE, help="Replace the tool definitions with this JSON list."),
        click.option("--baseline-model", metavar="M", help="What production runs now, if not the recorded model."),
        click.option("--no-baseline", is_flag=True, help="Replay once, against fixed thresholds, with no guarantee."),
        click.option("--early-stop", is_flag=True, help="Screen in waves, and stop as soon as the verdict stands."),
        click.option("--strict", is_flag=True, help="Allow no coarse pass."),
        click.option("--preset", type=click.Choice(["prompt-edit", "model-migration"]), help="Override policy.preset."),
        click.option("--smoke", is_flag=True, help="Only five cases. No gate."),
        click.option("--stratum", "strata", multiple=True, metavar="NAME", help="Only this stratum. No gate."),
        click.option("--case", "cases", multiple=True, metavar="NAME", help="Only this case. No gate."),
        click.option("--failed", is_flag=True, help="Only the cases that failed last time. No gate."),
        click.option("--seed", type=int, help="Fix the run's own draws."),
        budget_options,
        json_option,
    )(command)


def make_request(
    kind: type[Request],
    *,
    system_prompt: Path | None = None,
    tools: Path | None = None,
    parameters: tuple[str, ...] = (),
    commit: str | None = None,
    **plain: Any,
) -> Request:
    from pydantic import ValidationError

    from tracepin.config import read_text
    from tracepin.settings import describe

    try:
        return kind(
            system_prompt=read_text(system_prompt) if system_prompt else None,
            tools=_read_tools(tools) if tools else None,
            parameters=dict(map(_read_parameter, parameters)),
            commit=commit or _git_commit(),
            **plain,
        )
    except ValidationError as error:
        raise UsageError(describe(error)) from None


def _read_tools(path: Path) -> Any:
    from tracepin import codec
    from tracepin.config import read_text

    try:
        tools = codec.decode(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error}); it should be a list of tool definitions") from None
    return tools.get("tools", tools) if isinstance(tools, dict) else tools or []


def _read_parameter(setting: str) -> tuple[str, Any]:
    from tracepin import codec

    name, _, value = setting.partition("=")
    if not name or not value:
        raise UsageError(f"--param {setting} has no name or no value; write it as temperature=0.2")
    try:
        return name, codec.decode(value)
    except ValueError:
        return name, value


def _git_commit() -> str | None:
    import subprocess

    try:
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(describe, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None

"""Write the reports that a command's options ask for, however the command ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracepin.errors import UsageError
from tracepin_console.cli.options import REPORTS

if TYPE_CHECKING:
    from tracepin.config.project import Config
    from tracepin_console.reports.output import Output

NO_GATE_OPTIONS = ("smoke", "strata", "cases", "tags", "failed")


class ReportingCommand(click.Command):
    """A command that replaces its reports even when an option is mistyped, so that the last job's do not remain."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            options = self.make_context(
                ctx.info_name, args, ctx.parent, resilient_parsing=True, ignore_unknown_options=True
            ).params
            lacks_suite = "suite" in options and (options["suite"] or "-").startswith("-")
            if not lacks_suite:  # in `run --json cases.yaml`, the path was meant as the suite
                with suppress(UsageError), reporting(options, posts=False):
                    raise UsageError(error.format_message()) from None
            raise


@contextmanager
def reporting(options: dict[str, Any], *, posts: bool) -> Iterator["Output"]:
    """Give the command's `Output`, and pop its options from `options`. Other paths are inputs, and never written."""
    from tracepin.config.project import load_config
    from tracepin_console.reports.output import Output

    asked = {kind: options.pop(f"{kind}_path") for kind in REPORTS}
    output, config = Output(None, options.pop("trace_text")), None
    with suppress(UsageError):  # the command meets it again, once there are reports to say so in
        config = load_config()
    if config and posts and not any(options.get(name) for name in NO_GATE_OPTIONS):
        output.webhook = config.webhook
    try:
        output.files.claim(asked, list(_inputs(options, config)))
        yield output
    except (Exception, KeyboardInterrupt) as error:
        output.failed(error)
        raise


def _inputs(options: dict[str, Any], config: "Config | None") -> Iterator[Path]:
    from tracepin.config.project import FILE_NAME, Config

    yield Path(os.environ.get("TRACEPIN_CONFIG") or FILE_NAME)
    yield from _paths(options)
    if Path(suite := options.get("suite", "")).suffix:
        yield Path(suite)
    config = config or Config.model_construct()
    yield from _paths(config)
    yield Path(config.database.removeprefix("sqlite:///"))


def _paths(value: Any) -> Iterator[Path]:
    from tracepin.model.settings import Settings

    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings):
        yield from _paths(dict(value))
    elif isinstance(value, dict | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)

"""The reports that a command's options ask for, written however the command ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracepin.errors import UsageError
from tracepin_console.cli.options import REPORTS

if TYPE_CHECKING:
    from tracepin.config import Config
    from tracepin_console.reports.output import Output

NO_GATE_OPTIONS = ("smoke", "strata", "cases", "tags", "failed")


@contextmanager
def reporting(options: dict[str, Any], *, posts: bool) -> Iterator["Output"]:
    """Takes the reports' options out of `options`. The paths among the rest are inputs, and are never written to."""
    from tracepin.config import load_config
    from tracepin_console.interrupts import stop_gently_on_signals
    from tracepin_console.reports.output import Output

    asked = {kind: options.pop(f"{kind}_path") for kind in REPORTS}
    output, config = Output(None, options.pop("trace_text")), None
    with suppress(UsageError):  # the command meets it again, once there are reports to say so in
        config = load_config()
    if config and posts and not any(options.get(name) for name in NO_GATE_OPTIONS):
        output.webhook = config.webhook
    stop_gently_on_signals()
    try:
        output.files.claim(asked, list(_inputs(options, config)))
        yield output
    except (Exception, KeyboardInterrupt) as error:
        output.failed(error)
        raise


def _inputs(options: dict[str, Any], config: "Config | None") -> Iterator[Path]:
    from tracepin.config import FILE_NAME, Config

    yield Path(os.environ.get("TRACEPIN_CONFIG") or FILE_NAME)
    yield from _paths(options)
    if Path(suite := options.get("suite", "")).suffix:
        yield Path(suite)
    config = config or Config.model_construct()
    yield from _paths(config)
    yield Path(config.database.removeprefix("sqlite:///"))


def _paths(value: Any) -> Iterator[Path]:
    from tracepin.settings import Settings

    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings):
        yield from _paths(dict(value))
    elif isinstance(value, dict | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)

"""Where a command's result goes: the terminal, the JSON file, and the exit code."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from tracepin.errors import Exit, Trouble, UsageError
from tracepin.report import EXIT_CODES, Ending, Report
from tracepin_console.reports.text import table, terminal
from tracepin_console.reports.verdict import show_verdict
from tracepin_console.reports.wording import counted, dollars

if TYPE_CHECKING:
    from tracepin_scheduler.estimating import Estimate


class Output:
    def __init__(self, json_path: Path | None) -> None:
        self._json_path = json_path
        self._json_on_stdout = str(json_path) == "-"
        self.console = terminal(stderr=self._json_on_stdout)
        if json_path and not self._json_on_stdout and (json_path.is_file() or not json_path.exists()):
            # Find a wrong path before anything is paid for, and leave no earlier verdict to be taken for this one.
            self._write(b"")
            if not json_path.is_symlink():
                json_path.unlink()

    def report(self, ending: Ending) -> Exit:
        if ending.report:
            self.verdict(ending.report)
            return EXIT_CODES[ending.report.verdict]
        if ending.exit_code in (Exit.USAGE, Exit.UNFINISHED):
            raise (UsageError if ending.exit_code is Exit.USAGE else Trouble)(ending.message)
        self.console.print(ending.message, soft_wrap=True)
        return ending.exit_code

    def verdict(self, report: Report, *, in_depth: bool = False) -> None:
        self._write_json(report)
        show_verdict(self.console, report, in_depth=in_depth)

    def estimate(self, estimate: "Estimate") -> Exit:
        self._write_json(estimate)
        numbers = ("calls", "input tokens", "output tokens", "cost")
        rows = [
            [
                line.label,
                *(f"{n:,.0f}" for n in (line.calls, line.input_tokens, line.output_tokens)),
                dollars(line.cost),
            ]
            for line in (*estimate.lines, estimate.total)
        ]
        minutes = estimate.seconds / 60
        time = f"{minutes:,.0f} minutes" if minutes >= 2 else f"{max(1, estimate.seconds):.0f} s"
        self.console.print(f"A dry run on {counted(estimate.cases, 'case')}: no call was made. A pass takes about:\n")
        self.console.print(table(("", *numbers), rows, numbers=numbers), "")
        self.console.print(
            f"About {time}, set by {estimate.timed_by}; limits that are not in the config would add to it."
        )
        self.console.print(
            f"The first round is {counted(estimate.first_round_calls, 'call')}; the rest depends on what it finds, and "
            f"a regression takes more. The run stops at {counted(estimate.max_calls, 'call')}."
        )
        return Exit.PASS

    def _write_json(self, result: object) -> None:
        if self._json_path:
            self._write(json.dumps(msgspec.to_builtins(result), indent=2).encode())

    def _write(self, document: bytes) -> None:
        if self._json_on_stdout:
            click.echo(document)
        elif self._json_path:
            try:
                self._json_path.write_bytes(document + b"\n")
            except OSError as error:
                raise UsageError(
                    f"cannot write {self._json_path}: {error.strerror}; give --json another path"
                ) from None

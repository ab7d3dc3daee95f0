"""Where a command's result goes: the terminal, the report files, the webhook, and the exit code."""

import json
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from rich.console import Console

from tracepin.config.project import WebhookSettings
from tracepin.errors import Exit, OperationalError, TracepinError, UsageError
from tracepin.model.report import Report, RunResult
from tracepin_console.reports.estimate import show_estimate
from tracepin_console.reports.files import ReportFiles
from tracepin_console.reports.junit import junit_xml
from tracepin_console.reports.markdown import markdown_comment
from tracepin_console.reports.text import in_full, terminal
from tracepin_console.reports.verdict import show_verdict
from tracepin_console.reports.webhook import post

if TYPE_CHECKING:
    from tracepin_scheduler.estimate import Estimate

ERRORS: dict[Exit, type[TracepinError]] = {Exit.USAGE: UsageError, Exit.UNFINISHED: OperationalError}


class Output:
    """Writes a command's result. With `trace_text` None, only reports made to be posted elsewhere omit trace text."""

    def __init__(self, files: ReportFiles | None, trace_text: bool | None = None) -> None:
        self.files = files or ReportFiles()
        self.webhook: WebhookSettings | None = None
        self._trace_text = trace_text
        self._is_written = False

    @cached_property
    def console(self) -> Console:
        return terminal(stderr=self.files.takes_stdout)

    def visible(self, ending: RunResult, *, by_default: bool = True) -> RunResult:
        allowed = by_default if self._trace_text is None else self._trace_text
        return ending if allowed else ending.without_trace_text()

    def report(self, ending: RunResult) -> Exit:
        try:
            self.write(ending)
            self._post(ending)
        finally:  # a verdict that was paid for is shown, even if the disk is full
            if ending.report:
                self.verdict(ending.report)
        message = self.visible(ending).message
        if ending.exit_code in ERRORS:
            raise ERRORS[ending.exit_code](message)
        if not ending.report:
            self.console.print(in_full(message), soft_wrap=True)
        return ending.exit_code

    def verdict(self, report: Report, *, in_depth: bool = False) -> None:
        shown = report.without_trace_text() if self._trace_text is False else report
        show_verdict(self.console, shown, in_depth=in_depth)

    def estimate(self, estimate: "Estimate") -> Exit:
        self.files.write({"json": json_text(estimate)})
        show_estimate(self.console, estimate)
        return Exit.PASS

    def write(self, ending: RunResult) -> None:
        self.files.write({kind: text for kind in self.files.paths if (text := self._document(kind, ending))})
        self._is_written = True

    def failed(self, error: BaseException) -> None:
        """Report the error that stopped the command. If trace text may not be shown, raise it anew without any."""
        ending = _ending_of(error)
        if not self._is_written:
            for kind in self.files.paths:
                with suppress(UsageError):  # the first fault is the one to tell
                    self.files.replace(kind, self._document(kind, ending))
            if ending.exit_code is Exit.UNFINISHED and not isinstance(error, KeyboardInterrupt):
                self._post(ending)
        if self._trace_text is False and not isinstance(error, BrokenPipeError):
            raise ERRORS[ending.exit_code](self.visible(ending).message) from None

    def _document(self, kind: str, ending: RunResult) -> str | None:
        if kind == "json":
            return json_text(self.visible(ending).report) if ending.report else None
        if kind == "html":
            from tracepin_console.reports.pages.html_report import html_file  # its templates are slow to load

            return html_file(self.visible(ending))
        render = junit_xml if kind == "junit" else markdown_comment
        return render(self.visible(ending, by_default=False))

    def _post(self, ending: RunResult) -> None:
        if self.webhook and (ending.report is None or ending.report.is_gate):
            problem = post(self.webhook, self.visible(ending, by_default=self.webhook.trace_text))
            if problem:
                warning = in_full(f"Nothing was posted to the webhook: {problem}.")
                terminal(stderr=True).print(warning, style="yellow", soft_wrap=True)


def json_text(result: object) -> str:
    return json.dumps(msgspec.to_builtins(result), indent=2)


def _ending_of(error: BaseException) -> RunResult:
    if isinstance(error, TracepinError):
        return RunResult(error.exit_code, str(error))
    if isinstance(error, KeyboardInterrupt):
        return RunResult(Exit.UNFINISHED, "interrupted")
    # Its words could quote anything.
    advice = "the terminal has its traceback, unless --no-trace-text is given"
    return RunResult(Exit.UNFINISHED, f"an unexpected {type(error).__name__} stopped the command; {advice}")

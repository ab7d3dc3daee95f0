"""Where a command's result goes: the terminal, the report files, the webhook, and the exit code."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec
from rich.console import Console

from tracepin.config.project import WebhookSettings
from tracepin.errors import Exit, OperationalError, TracepinError, UsageError
from tracepin.model.report import RunResult
from tracepin_console.reports.junit import junit_xml
from tracepin_console.reports.markdown import markdown_comment
from tracepin_console.reports.terminal import show_estimate, show_verdict
from tracepin_console.reports.text import in_full, terminal
from tracepin_console.reports.view import ResultView
from tracepin_console.reports.webhook import post

if TYPE_CHECKING:
    from tracepin_scheduler.estimate import Estimate

STANDARD_OUTPUT = Path("-")
ERRORS: dict[Exit, type[TracepinError]] = {Exit.USAGE: UsageError, Exit.UNFINISHED: OperationalError}


class ReportFiles:
    """A command's report files, each under the name of its option, such as `json`."""

    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        self.takes_stdout = False

    def claim(self, asked: Mapping[str, Path | None], inputs: Collection[Path] = ()) -> None:
        """Check and clear the paths before anything is paid for. If one is wrong, claim the rest to report that in."""
        faults = []
        for kind, path in asked.items():
            try:
                if path:
                    self._claim(kind, path, inputs)
            except UsageError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def _claim(self, kind: str, path: Path, inputs: Collection[Path]) -> None:
        with _explained(kind, path):
            if rival := next((other for other, taken in self.paths.items() if _same(path, taken)), None):
                place = "standard output" if path == STANDARD_OUTPUT else path
                raise UsageError(f"--{rival} and --{kind} both write to {place}; give one of them another path")
            if any(_same(path, each) for each in inputs):
                raise UsageError(f"--{kind} would overwrite {path}, which this command reads; give it another path")
            _empty(path)
        self.paths[kind] = path
        self.takes_stdout |= path == STANDARD_OUTPUT

    def write(self, documents: Mapping[str, str]) -> None:
        """Write each document to its path. Standard output comes last, as it cannot be taken back if a file fails."""
        for kind in sorted(self.paths.keys() & documents, key=lambda kind: self.paths[kind] == STANDARD_OUTPUT):
            path, data = self.paths[kind], documents[kind].encode(errors="backslashreplace") + b"\n"
            if path == STANDARD_OUTPUT:
                try:
                    click.echo(data, nl=False)
                except BrokenPipeError:  # the exit code is still the verdict's
                    terminal().on_broken_pipe()
            else:
                with _explained(kind, path):
                    path.write_bytes(data)

    def replace(self, kind: str, document: str | None) -> None:
        """Replace whatever was written for `kind` with `document`. With no document, leave no file."""
        with _explained(kind, self.paths[kind]):
            _empty(self.paths[kind])
        if document:
            self.write({kind: document})


def _same(one: Path, other: Path) -> bool:
    if STANDARD_OUTPUT in (one, other):
        return one == other
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _empty(path: Path) -> None:
    """Check that a path can be written, and clear any earlier report that could pass for this one. Skip a pipe."""
    if path != STANDARD_OUTPUT and (path.is_file() or not path.exists()):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        if not path.is_symlink():
            path.unlink()


@contextmanager
def _explained(kind: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; give --{kind} another path") from None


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

    def view(self, result: RunResult, *, quotes_by_default: bool = True) -> ResultView:
        """Give what a report may show of a result. `--trace-text` and `--no-trace-text` override its default."""
        return ResultView(result, trace_text=quotes_by_default if self._trace_text is None else self._trace_text)

    def report(self, result: RunResult) -> Exit:
        try:
            self.write(result)
            self._post(result)
        finally:  # a verdict that was paid for is shown, even if the disk is full
            if result.report:
                self.show(result)
        if evidence := self.view(result).evidence:
            show_verdict(self.console, evidence)
        if result.exit_code in ERRORS:
            raise ERRORS[result.exit_code](self.view(result).result.message)
        if not result.report:
            self.show(result)
        return result.exit_code

    def show(self, result: RunResult, *, in_depth: bool = False) -> None:
        view = self.view(result)
        if found := view.verdict or view.evidence:
            show_verdict(self.console, found, in_depth=in_depth)
        if not view.verdict:
            self.console.print(in_full(view.result.message), soft_wrap=True)

    def estimate(self, estimate: "Estimate") -> Exit:
        self.files.write({"json": json_text(estimate)})
        show_estimate(self.console, estimate)
        return Exit.PASS

    def write(self, result: RunResult) -> None:
        self.files.write({kind: text for kind in self.files.paths if (text := self._document(kind, result))})
        self._is_written = True

    def failed(self, error: BaseException) -> None:
        """Report the error that stopped the command. If trace text may not be shown, raise it anew without any."""
        result = _result_of(error)
        if not self._is_written:
            for kind in self.files.paths:
                with suppress(UsageError):  # the first fault is the one to tell
                    self.files.replace(kind, self._document(kind, result))
            if result.exit_code is Exit.UNFINISHED and not isinstance(error, KeyboardInterrupt):
                self._post(result)
        if self._trace_text is False and not isinstance(error, BrokenPipeError):
            raise ERRORS[result.exit_code](self.view(result).result.message) from None

    def _document(self, kind: str, result: RunResult) -> str | None:
        if kind == "json":
            return json_text(self.view(result).result.report) if result.report else None
        if kind == "html":
            from tracepin_console.reports.pages.rendering import html_file  # its templates are slow to load

            return html_file(self.view(result))
        render = junit_xml if kind == "junit" else markdown_comment
        return render(self.view(result, quotes_by_default=False))

    def _post(self, result: RunResult) -> None:
        if self.webhook and (result.report is None or result.report.is_gate):
            problem = post(self.webhook, self.view(result, quotes_by_default=self.webhook.trace_text))
            if problem:
                warning = in_full(f"Nothing was posted to the webhook: {problem}.")
                terminal(stderr=True).print(warning, style="yellow", soft_wrap=True)


def json_text(result: object) -> str:
    return json.dumps(msgspec.to_builtins(result), indent=2)


def _result_of(error: BaseException) -> RunResult:
    if isinstance(error, TracepinError):
        return RunResult(error.exit_code, str(error))
    if isinstance(error, KeyboardInterrupt):
        return RunResult(Exit.UNFINISHED, "interrupted")
    # Its words could quote anything.
    advice = "the terminal has its traceback, unless --no-trace-text is given"
    return RunResult(Exit.UNFINISHED, f"an unexpected {type(error).__name__} stopped the command; {advice}")

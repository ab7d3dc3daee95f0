"""The files that a command's reports go to."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click

from tracepin.errors import UsageError
from tracepin_console.reports.text import terminal

STANDARD_OUTPUT = Path("-")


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

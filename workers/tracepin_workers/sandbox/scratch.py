"""The scratch copy of a project, in which its agent runs."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.sandbox.environment import without_credentials

MAX_BYTES, MAX_FILES = 2**30, 100_000
ALWAYS_LINKED = (".git", ".tracepin", "tracepin-replay-*", "node_modules", ".tox", ".nox", ".*_cache")
PARENTS_SHOWN = 3


class Scratch:
    def __init__(self, source: Path, linked: Collection[str], allowed_variables: Collection[str]) -> None:
        """Copy a folder. Whatever matches a pattern in `linked` is not copied, but can be read through a link."""
        self._source, self._linked = source, linked
        entries = list(self._entries())
        self._top = Path(tempfile.mkdtemp(prefix="tracepin-replay-")).resolve()
        self.root, self._kept = self._top / "scratch", self._top / "kept"
        self.temporary = self.root / "tmp"
        self._state: dict[Path, tuple[int, int]] = {}
        try:
            self.temporary.mkdir(parents=True)
            (self._top / "layer").mkdir()
            self.copy = self._make_parents()
            for path, is_linked in entries:
                self._add(path, is_linked, allowed_variables)
        except OSError as error:
            self.remove()
            raise Misconfigured(f"the project cannot be copied ({error}); list that path under replay.link") from None

    def remove(self) -> None:
        shutil.rmtree(self._top, ignore_errors=True)

    def keep(self) -> None:
        """Remember the files as they are now, for `restore`."""
        shutil.copytree(self.root, self._kept, symlinks=True)
        self._state = self._current_state()

    def restore(self) -> None:
        """Undo what a replay did to the files."""
        if self._current_state() != self._state:
            shutil.rmtree(self.root)
            shutil.copytree(self._kept, self.root, symlinks=True)
            self._state = self._current_state()

    def _current_state(self) -> dict[Path, tuple[int, int]]:
        paths = (Path(folder, name) for folder, folders, files in os.walk(self.root) for name in (*folders, *files))
        return {path: ((status := path.lstat()).st_ctime_ns, status.st_size) for path in paths}

    def _entries(self) -> Iterator[tuple[Path, bool]]:
        """List each path of the source, parents first, with whether to link it. Refuse a source that is too large."""
        size = count = 0
        pending = list(self._source.iterdir())
        while pending:
            path = pending.pop()
            yield path, (is_linked := self._is_linked(path))
            if is_linked or path.is_symlink():
                continue
            size, count = size + path.stat().st_size, count + 1
            if size > MAX_BYTES or count > MAX_FILES:
                largest = path.relative_to(self._source).parts[0]
                raise Misconfigured(
                    f"replays run in a copy of {self._source}, which is over 1 GiB or {MAX_FILES:,} files; "
                    f"list large folders that they only read under replay.link, such as {largest}"
                )
            if path.is_dir():
                pending += path.iterdir()

    def _is_linked(self, path: Path) -> bool:
        relative = str(path.relative_to(self._source))
        if any(fnmatch(relative, pattern.rstrip("/")) for pattern in self._linked):
            return True
        if any(fnmatch(path.name, pattern) for pattern in ALWAYS_LINKED) or not os.access(path, os.R_OK):
            return True
        is_environment = path.is_dir() and any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        return is_environment or not (path.is_dir() or path.is_file())

    def _make_parents(self) -> Path:
        """Make the copy's folder, with links to its neighbours, so that a path such as `../prompts` can be read."""
        folder = self.root / "project"
        folder.mkdir()
        for real in reversed([self._source, *self._source.parents][:-1][:PARENTS_SHOWN]):
            for neighbour in real.parent.iterdir() if os.access(real.parent, os.R_OK) else ():
                if neighbour != real:
                    (folder / neighbour.name).symlink_to(neighbour)
            (folder := folder / real.name).mkdir()
        return folder

    def _add(self, path: Path, is_linked: bool, allowed_variables: Collection[str]) -> None:
        copy = self.copy / path.relative_to(self._source)
        if is_linked:
            copy.symlink_to(path)
        elif path.is_file() and (path.name.startswith(".env") or path.suffix == ".env"):
            copy.write_text(without_credentials(path.read_text(errors="replace"), allowed_variables))
        elif path.is_dir() and not path.is_symlink():
            copy.mkdir()
        else:
            shutil.copy2(path, copy, follow_symlinks=False)

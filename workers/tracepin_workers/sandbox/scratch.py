"""The scratch copy of a project, in which its agent runs."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from tracepin.model.arm import Agent
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.sandbox.environment import without_credentials

MAX_BYTES, MAX_FILES = 2**30, 100_000
ALWAYS_LINKED = (".git", ".tracepin", "tracepin-replay-*", "node_modules", ".tox", ".nox", ".*_cache")
PARENTS_SHOWN = 3


class Scratch:
    def __init__(self, agent: Agent, linked: Collection[str], allowed_variables: Collection[str]) -> None:
        """Copy an agent's code. Whatever matches a pattern in `linked` is not copied, but is read through a link."""
        assert agent.folder
        source, tree = map(Path, agent.copy_of or (agent.folder, agent.folder))
        inside = Path(agent.folder).relative_to(source)
        self._linked, self._allowed_variables = [str(inside / each) for each in linked], allowed_variables
        entries = list(self._entries(source, source))
        top = Path(tempfile.mkdtemp(prefix="tracepin-replay-")).resolve()
        self.remove = weakref.finalize(self, shutil.rmtree, top, ignore_errors=True)
        self.root, self._kept = top / "scratch", top / "kept"
        self.temporary = self.root / "tmp"
        self._state: dict[Path, tuple[int, int]] = {}
        try:
            self.temporary.mkdir(parents=True)
            (top / "layer").mkdir()
            self.copy = self._make_parents(tree)
            self.folder = self.copy / inside
            for path, is_linked in entries:
                self._add(path, self.copy / path.relative_to(source), is_linked)
            if source != tree:
                self._add_untracked(tree, tree / inside)
        except OSError as error:
            raise Misconfigured(f"the project cannot be copied ({error}); list that path under replay.link") from None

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

    def _entries(self, top: Path, folder: Path) -> Iterator[tuple[Path, bool]]:
        """List each path in a folder, parents first, with whether to link it. Refuse a folder that is too large."""
        size = count = 0
        pending = list(folder.iterdir())
        while pending:
            path = pending.pop()
            yield path, (is_linked := self._is_linked(path, str(path.relative_to(top))))
            if is_linked or path.is_symlink():
                continue
            size, count = size + path.stat().st_size, count + 1
            if size > MAX_BYTES or count > MAX_FILES:
                latest = path.relative_to(folder).parts[0]
                raise Misconfigured(
                    f"replays run in a copy of {folder}, which is over 1 GiB or {MAX_FILES:,} files; "
                    f"list large folders that they only read under replay.link, such as {latest}"
                )
            if path.is_dir():
                pending += path.iterdir()

    def _is_linked(self, path: Path, relative: str) -> bool:
        if any(fnmatch(relative, os.path.normpath(pattern)) for pattern in self._linked):
            return True
        if any(fnmatch(path.name, pattern) for pattern in ALWAYS_LINKED) or not os.access(path, os.R_OK):
            return True
        is_environment = path.is_dir() and any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        return is_environment or not (path.is_dir() or path.is_file())

    def _make_parents(self, tree: Path) -> Path:
        """Make the copy's folder, with links to its neighbours, so that a path such as `../prompts` can be read."""
        folder = self.root / "project"
        folder.mkdir()
        for real in reversed([tree, *tree.parents][:-1][:PARENTS_SHOWN]):
            for neighbour in real.parent.iterdir() if os.access(real.parent, os.R_OK) else ():
                if neighbour != real:
                    self._add(neighbour, folder / neighbour.name, is_linked=True)
            (folder := folder / real.name).mkdir()
        return folder

    def _add_untracked(self, tree: Path, working_folder: Path) -> None:
        """Give a baseline the settings, folders and links that the working tree has and a commit lacks, but no code."""
        above = (each for each in working_folder.parents if each.is_relative_to(tree))
        settings = [(path, False) for folder in above for path in folder.iterdir() if _is_dotenv(path)]
        for path, is_linked in (*settings, *self._entries(tree, working_folder)):
            copy = self.copy / path.relative_to(tree)
            is_wanted = is_linked or _is_dotenv(path) or (path.is_dir() and not path.is_symlink())
            if is_wanted and not os.path.lexists(copy) and copy.parent.resolve().is_relative_to(self.copy):
                self._add(path, copy, is_linked)

    def _add(self, path: Path, copy: Path, is_linked: bool) -> None:
        if _is_dotenv(path):  # Even a neighbour's is blanked, since `load_dotenv` searches upwards.
            copy.write_text(without_credentials(path.read_text(errors="replace"), self._allowed_variables))
        elif is_linked:
            copy.symlink_to(path)
        elif path.is_dir() and not path.is_symlink():
            copy.mkdir()
        else:
            shutil.copy2(path, copy, follow_symlinks=False)


def _is_dotenv(path: Path) -> bool:
    return (path.name.startswith(".env") or path.suffix == ".env") and os.access(path, os.R_OK) and path.is_file()

"""What tracepin asks of git: the commit, a file's versions, and a copy of another commit."""

import io
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from tracepin.errors import UsageError

MAX_VERSIONS = 50
CHECKOUTS = Path(".tracepin", "checkouts")


def _git(*words: str) -> bytes:
    try:
        return subprocess.run(["git", *words], capture_output=True, check=True, timeout=120).stdout
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(
            f"git {words[0]} failed ({said}); check the ref, and fetch it if the clone is shallow"
        ) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"git cannot be run ({error}); install it, or name files in place of a ref") from None


def head() -> str | None:
    with suppress(UsageError):
        return _git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*").decode().strip()
    return None


def resolve(ref: str) -> str:
    try:
        return _git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except UsageError as error:
        raise UsageError(f"cannot find {ref}: {error}") from None


def text_at(commit: str, path: Path) -> str:
    stored = _git("-C", str(path.parent), "show", f"{commit}:./{path.name}")
    return io.TextIOWrapper(io.BytesIO(stored), "utf-8-sig", "replace").read()


def text_if_at(commit: str, path: Path) -> str | None:
    is_there = path.parent.is_dir() and _git("-C", str(path.parent), "ls-tree", commit, "--", path.name)
    return text_at(commit, path) if is_there else None


def versions(commit: str, path: Path) -> list[str]:
    """Give a file's text in each of its latest versions up to a commit, newest first."""
    touching = _git(
        "-C", str(path.parent), "log", f"-{MAX_VERSIONS}", "--format=%H", "--diff-filter=AM", commit, "--", path.name
    )
    return [text_at(each, path) for each in touching.decode().split()]


def checkout(commit: str) -> tuple[Path, Path]:
    """Give the top folder of a copy of a commit, which is made only once, and that of the working tree."""
    top = _git("rev-parse", "--show-toplevel").decode().strip("\n")
    copy = (CHECKOUTS / commit).resolve()
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        (copy.parent / ".gitignore").write_text("*\n")
        unfinished = Path(tempfile.mkdtemp(dir=copy.parent))
        with tarfile.open(fileobj=io.BytesIO(_git("-C", top, "archive", commit))) as archive:
            archive.extractall(unfinished, filter="tar")
        with suppress(OSError):  # another run got there first
            unfinished.rename(copy)
    return copy, Path(top).resolve()

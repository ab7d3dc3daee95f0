"""Where records come from: files, folders, standard input and object storage, plain or gzip."""

import gzip
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from tracepin.errors import OperationalError, UsageError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".pb", ".binpb")
GZIP_MAGIC = b"\x1f\x8b"
BUFFER_BYTES = 2**16
# Real logs shrink some tens of times. A thousand is the most that gzip can do, and takes a file made for it.
MAX_INFLATION, INFLATION_FREE_BYTES = 500, 16 * 2**20
URL_SECRETS = re.compile(r"(?<=://)[^/@:]*:[^/@]*@|\?.*=.*")


class InflatesTooFar(Exception):
    pass


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def find_sources(places: Iterable[Path | str]) -> list[Source]:
    return [source for place in places for source in (_remote(str(place)) if "://" in str(place) else _local(place))]


def _local(place: Path | str) -> list[Source]:
    if str(place) == "-":
        return [Source("-", lambda: nullcontext(sys.stdin.buffer))]
    if not (path := Path(place)).exists():
        raise UsageError(f"{path} does not exist; check the path")
    files = [path]
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file() and _is_trace_file(each.relative_to(path)))
    return _some([Source(str(file), partial(io.FileIO, file)) for file in files], str(path))


def _remote(url: str) -> list[Source]:
    from fsspec.core import url_to_fs  # slow to import

    name = URL_SECRETS.sub("", url)
    try:
        system, root = url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UsageError(f"cannot open {name} ({error}); install its fsspec driver, such as s3fs or gcsfs") from None
    try:
        with _as_os_error():
            if system.info(root)["type"] != "directory":
                return [Source(name, partial(_open_remote, system, root))]
            found = {path: PurePosixPath(path).relative_to(root) for path in sorted(system.find(root))}
    except FileNotFoundError:
        raise UsageError(f"{name} does not exist; check the URL") from None
    except OSError as error:
        raise OperationalError(f"cannot list {name} ({error}); check the URL and the credentials") from None
    kept = {path: f"{name.rstrip('/')}/{inner}" for path, inner in found.items() if _is_trace_file(inner)}
    return _some([Source(shown, partial(_open_remote, system, path)) for path, shown in kept.items()], name)


def _open_remote(system: Any, path: str) -> Any:
    with _as_os_error():
        return system.open(path, "rb")


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Raise any error as an `OSError`, since each storage driver has exceptions of its own."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(URL_SECRETS.sub("", str(error))) from None


def _some(sources: list[Source], folder: str) -> list[Source]:
    if not sources:
        raise UsageError(f"{folder} holds no {', '.join(SUFFIXES)} file; name the files to import")
    return sources


def _is_trace_file(path: PurePath) -> bool:
    hidden = any(part.startswith(".") for part in path.parts)
    return not hidden and path.name.lower().removesuffix(".gz").endswith(SUFFIXES)


class _Counted(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes], packed: "_Counted | None" = None) -> None:
        self._read, self._packed, self.count = read, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with nullcontext() if self._packed else _as_os_error():
            data = self._read(len(buffer))
        self.count += len(data)
        if self._packed and self.count > max(INFLATION_FREE_BYTES, self._packed.count * MAX_INFLATION):
            raise InflatesTooFar
        buffer[: len(data)] = data
        return len(data)


def unpacked(file: IO[bytes]) -> "io.BufferedReader[Any]":
    """Give a file's bytes as a stream that can peek, and unpack them if they are gzip."""
    stream = io.BufferedReader(raw := _Counted(file.read), BUFFER_BYTES)
    if stream.peek(2).startswith(GZIP_MAGIC):
        return io.BufferedReader(_Counted(gzip.GzipFile(fileobj=stream).read1, raw), BUFFER_BYTES)
    return stream

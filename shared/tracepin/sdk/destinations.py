"""The places that the recorder writes gzipped JSON Lines to: a folder, object storage or the server."""

import os
import tempfile
import urllib.error
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from tracepin.errors import UsageError

TOKEN_VARIABLE = "TRACEPIN_INGEST_TOKEN"
SERVER_TIMEOUT_S = 10
REFUSED_FOR_GOOD = (400, 413, 415, 422)
STORAGE_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}  # Each brings fsspec.


class BatchRejected(Exception):
    """The destination refused a batch for good, so sending it again would change nothing."""


class Destination(Protocol):
    def write(self, batch: bytes) -> None: ...


def destination_of(target: str) -> Destination:
    if target.startswith(("http://", "https://")):
        return Server(target)
    path = target.removeprefix("file://")
    return ObjectStorage(target) if "://" in path else Folder(Path(path))


def _file_name() -> str:
    """Make a file name that sorts by time, so that import reads a trace's latest version last."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid4().hex[:8]}.jsonl.gz"


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()

    def write(self, batch: bytes) -> None:
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # mkstemp lets only the owner read, and import passes over a hidden file until it is whole.
        descriptor, name = tempfile.mkstemp(prefix=".", dir=self._path)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(batch)
            Path(name).replace(self._path / _file_name())
        finally:
            Path(name).unlink(missing_ok=True)


class ObjectStorage:
    def __init__(self, url: str) -> None:
        protocol = url.partition("://")[0]
        try:
            import fsspec  # The SDK does not install it, since most apps write elsewhere.
        except ImportError:
            package = STORAGE_PACKAGES.get(protocol, "fsspec")
            raise UsageError(f"recording to {protocol}:// needs {package}; install it, or name a folder") from None
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise UsageError(
                f"cannot record to {protocol}:// ({error}); install its package, or name a folder"
            ) from None
        self._url, self._find = url, fsspec.url_to_fs

    def write(self, batch: bytes) -> None:
        storage, folder = self._find(self._url)  # each time, since a connection does not survive a fork
        storage.pipe_file(f"{folder.rstrip('/')}/{_file_name()}", batch)


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which would take the token to an address that nobody configured."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Server:
    def __init__(self, url: str) -> None:
        self._url = f"{url.rstrip('/').removesuffix('/v1/records')}/v1/records"
        self._opener = urllib.request.build_opener(NoRedirects)
        self._headers = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip", "User-Agent": "tracepin"}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise UsageError(f"{TOKEN_VARIABLE} holds characters that are not valid in a token; set it again")
            self._headers["Authorization"] = f"Bearer {token}"

    def write(self, batch: bytes) -> None:
        try:
            self._opener.open(urllib.request.Request(self._url, batch, self._headers), timeout=SERVER_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in REFUSED_FOR_GOOD:
                raise BatchRejected(
                    f"the server answered {error.code}; run the same version of tracepin there"
                ) from None
            remedy = f"check {TOKEN_VARIABLE}" if error.code in (401, 403) else "check the server and its URL"
            raise OSError(f"the server answered {error.code}; {remedy}") from None

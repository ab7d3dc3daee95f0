"""JSON, for files, the database and the wire.

msgspec does the work. It refuses lone surrogates, which real logs hold wherever an emoji was cut in half,
so those documents go through the standard library.
"""

import hashlib
import json
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, overload

import msgspec

T = TypeVar("T")


def _dump_settings(model: Any) -> Any:
    return model.model_dump(mode="json")


def _load_settings(kind: Any, value: Any) -> Any:
    return kind.model_validate(value)


_encoder = msgspec.json.Encoder(enc_hook=_dump_settings)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_load_settings)


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value, enc_hook=_dump_settings), separators=(",", ":")).encode()


def encode_text(value: Any) -> str:
    return encode(value).decode()


@overload
def decode(data: bytes | str) -> Any: ...
@overload
def decode(data: bytes | str, kind: type[T]) -> T: ...
def decode(data: bytes | str, kind: Any = Any) -> Any:
    """Decode JSON. Raise ValueError when the data is not JSON, or not of that kind."""
    try:
        return _decoder(kind).decode(data)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return convert(json.loads(data), kind)


def convert(value: Any, kind: type[T]) -> T:
    """Make a typed value of decoded JSON. Raise ValueError when it is not of that kind."""
    return msgspec.convert(value, kind, dec_hook=_load_settings)


def unwrapped(value: Any, *, or_string: bool = False) -> Any:
    """Decode an object or a list that is held as JSON text, and give any other value back as it is.

    With `or_string`, a quoted JSON string is decoded too.
    """
    openers = ("{", "[", '"') if or_string else ("{", "[")
    if isinstance(value, str) and value.lstrip().startswith(openers):
        with suppress(ValueError, RecursionError):
            return decode(value)
    return value


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def fingerprint(value: Any) -> str:
    return digest(encode(value))


def as_name(text: str) -> str:
    """Escape unprintable characters, so that a text is safe as a key on both databases and on one terminal line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

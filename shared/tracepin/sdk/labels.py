"""The session, tags and prompt version that a call is made under."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

import msgspec

from tracepin.model.trace import VARIABLES_KEY
from tracepin.sdk.events import Labels
from tracepin.sdk.plain import plain
from tracepin.sdk.warning import warn

_current: ContextVar[Labels | None] = ContextVar("tracepin_labels", default=None)


@contextmanager
def session(
    session_id: object = None,
    *,
    tags: Iterable[str] = (),
    prompt_version: str | None = None,
    template_variables: Mapping[str, Any] | None = None,
    **metadata: Any,
) -> Iterator[str]:
    """Put the calls made inside under one session, and give its id. Further keywords become metadata.

    With no id, it goes on with the enclosing session, or begins a new one. `template_variables` are what the
    prompt of those calls was filled in with.
    """
    outer = _current.get()
    name = str((outer or {}).get("session_id") or uuid4().hex if session_id is None else session_id)
    labels = labels_of(session_id=name, tags=tags, prompt_version=prompt_version, **metadata)
    _current.set(merged(outer or {}, labels | _variables(template_variables)))
    try:
        yield name
    finally:
        _current.set(outer)  # not by token: a framework may end a generator in another context than it began in


def _variables(given: Mapping[str, Any] | None) -> Labels:
    """Copy a template's variables. Objects keep their fields, since a template reads those."""
    try:
        return {} if given is None else {VARIABLES_KEY: {str(name): plain(given[name]) for name in given}}
    except Exception as error:
        warn("a template's variables were left out", f"reading them raised {type(error).__name__}; pass a dict")
        return {VARIABLES_KEY: {}}


def current_labels() -> Labels:
    return _current.get() or {}


def labels_of(*, tags: Iterable[str], **others: Any) -> Labels:
    """Copy the labels into JSON's types. One that cannot be converted is left out, with a warning."""
    labels: Labels = {}
    for key, value in (others | {"tags": tags or None}).items():
        try:
            if key == "tags" and value:
                value = [value] if isinstance(value, str) else [str(tag) for tag in value]
            if value is not None:
                labels[key] = msgspec.to_builtins(value, str_keys=True, enc_hook=str)
        except Exception as error:
            warn("a label was left out", f"{key} cannot be written as JSON ({type(error).__name__}); pass plain data")
    return labels


def merged(earlier: Labels, later: Labels) -> Labels:
    """Merge two sets of labels. Tags are combined, and for any other label the later value wins."""
    if "tags" in earlier and "tags" in later:
        return earlier | later | {"tags": list(dict.fromkeys([*earlier["tags"], *later["tags"]]))}
    return earlier | later

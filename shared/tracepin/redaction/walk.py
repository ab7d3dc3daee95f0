"""Change every text in a JSON value, knowing the field that each stands under."""

import re
from collections.abc import Callable
from typing import Any

from tracepin import codec

Change = Callable[[str, str], str]  # a text and its field in; the new text out

STRUCTURE = {"role", "type", "model", "tool_choice"}
SIGNED = {"signature", "thought_signature", "encrypted_content"}  # providers check these
ONE_TOKEN = re.compile(r"[\w+/=.:-]*", re.ASCII)
SAYS_NOTHING = {"number", "value"}  # as a field's name; its parent's says what it is


def mapped(value: Any, field: str, change: Change) -> Any:
    """Copy a value with `change` applied to its texts, keys included, and to integers that stay whole numbers."""
    if isinstance(value, str):
        is_opaque = (field in STRUCTURE or field in SIGNED) and ONE_TOKEN.fullmatch(value)
        return value if is_opaque else change(value, field)
    if isinstance(value, dict):
        return {
            key if key.isidentifier() else change(key, ""): mapped(inner, field if key in SAYS_NOTHING else key, change)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [mapped(inner, field, change) for inner in value]
    if type(value) is int and value >= 100:
        return int(changed) if (changed := change(str(value), field)).isdigit() else value
    return value


def inner_json(text: str) -> Any:
    """Give what a text holds if it is itself JSON, as tool arguments and most results are, or else None."""
    inner = text if text[:1].isspace() else codec.unwrapped(text, or_string=True)
    return None if inner is text else inner

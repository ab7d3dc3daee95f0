"""Keeps keys out of snapshots, failures and questions to the judge."""

import os
import re
from typing import Any

from tracepin.checks.snapshots.values import SECRET, tag_of
from tracepin.redaction.detect import find, is_secret_field

KEY_LIKE = re.compile(r"(?=\S*\d)\S{16,}")


class Secrets:
    """Hides the secrets that redaction knows by their shape or their field, and the keys in the environment."""

    def __init__(self) -> None:
        held = (value for name, value in os.environ.items() if is_secret_field(name) or name.endswith("_KEY"))
        self._keys = sorted(filter(KEY_LIKE.fullmatch, held), key=len, reverse=True)

    def hidden(self, node: Any, field: str = "") -> Any:
        if isinstance(node, str):
            return self.hidden_in(node, field)
        if isinstance(node, list):
            return [self.hidden(item, field) for item in node]
        if tag := tag_of(node):
            return {tag: self.hidden(node[tag], field)}
        if not isinstance(node, dict):
            return node
        made: dict[str, Any] = {}
        for key, value in node.items():
            name = self.hidden_in(key)
            made[f"{name} {len(made)}" if name in made else name] = self.hidden(value, key)
        return made

    def hidden_in(self, text: str, field: str = "") -> str:
        for key in self._keys:
            text = text.replace(key, SECRET)
        pieces: list[str] = []
        position = 0
        for start, end, kind in sorted(find(text, field)):
            if kind in ("key", "secret"):
                pieces += (text[position:start], SECRET) if start >= position else ()
                position = max(position, end)
        return "".join((*pieces, text[position:]))

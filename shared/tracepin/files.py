"""The files that people write: text, YAML and tool definitions."""

import re
from pathlib import Path
from typing import Any

import yaml

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.chat import read_tools

MAX_BYTES, MAX_YAML_VALUES = 16 * 2**20, 4_000_000  # values are counted with aliases expanded
CUT_REFERENCE = re.compile(r" (#[A-Z]*-?[0-9]+)")  # as in `input: Where is order #12?`
PLAIN_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9]e-[0-9]+)",
    "merge": "<<",
}


class FileError(UsageError):
    """A problem in a user's file. Its parts are kept apart, so that `lint` can place it."""

    def __init__(self, file: Path | str, problem: str, line: int | None = None) -> None:
        super().__init__(file, problem, line)
        self.file, self.problem, self.line = str(file), problem, line

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.problem}" if self.line else f"{self.file}: {self.problem}"


class _Loader(yaml.SafeLoader):
    """A stricter loader: it refuses repeated keys, and reads `no`, `007` and `12:30` as text, unlike PyYAML's own."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{kind}", re.compile(f"({pattern})$")) for kind, pattern in PLAIN_SCALARS.items()]
    }

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        scalar = super().compose_scalar_node(anchor)
        end = scalar.end_mark
        if scalar.style is None and (lost := CUT_REFERENCE.match(end.buffer or "", end.pointer or 0)):
            problem = f"{lost[1]} would be read as a comment, so put the text in quotes or a space after the #"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=end)
        return scalar

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if (name := str(key.value)) in lines:
                problem = f"{name} is already set on line {lines[name]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[name] = key.start_mark.line + 1
        return mapping


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over the limit of 16 MiB; split it")
        return path.read_bytes()
    except OSError as error:
        raise FileError(path, f"{error.strerror}; check the path") from None


def read_yaml(path: Path) -> dict[str, Any]:
    return parse_yaml(read_bytes(path), str(path))


def parse_yaml(data: bytes | str, name: str) -> dict[str, Any]:
    try:
        given = yaml.load(data, _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FileError(name, f"{error.problem}; correct the YAML there", line) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UsageError(f"{name} is not readable as YAML; save it as UTF-8 text") from None
    if not isinstance(given, dict):
        raise UsageError(f"{name} must hold settings, one `key: value` per line")
    if _expands_too_far(given):
        raise UsageError(f"the aliases in {name} expand to over {MAX_YAML_VALUES:,} values; use fewer")
    return given


def _expands_too_far(value: Any) -> bool:
    waiting, values = [value], 0
    while waiting and values <= MAX_YAML_VALUES:
        part = waiting.pop()
        values += len(part)
        inner = part.values() if isinstance(part, dict) else part
        waiting += (each for each in inner if isinstance(each, dict | list))
    return values > MAX_YAML_VALUES


def yaml_layout(text: str) -> Any:
    """Load YAML for its positions, which each mapping and list has as `lc`. Give None if it is not YAML.

    This is slower than `parse_yaml`, and does not read scalars as that does, so take no values from it.
    """
    from ruamel.yaml import YAML, error
    from ruamel.yaml.resolver import VersionedResolver

    class AllText(VersionedResolver):
        versioned_resolver: Any = {}  # noqa: RUF012 (so that a key such as 007 keeps its spelling)

    loader = YAML()
    loader.Resolver, loader.version, loader.allow_duplicate_keys = AllText, (1, 1), True
    try:
        return loader.load(text.replace("\t", " "))  # JSON is YAML too, but for its tabs
    except (error.YAMLError, ValueError, RecursionError):
        return None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(path, f"{error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} cannot name a file; check the path") from None


def read_tools_file(path: Path) -> list[dict[str, Any]]:
    return parse_tools(read_text(path), str(path))


def parse_tools(text: str, name: str) -> list[dict[str, Any]]:
    try:
        tools = codec.decode(text)
        return read_tools(tools.get("tools") if isinstance(tools, dict) else tools)
    except ValueError as error:
        raise UsageError(f"{name} is not a JSON list of tool definitions ({error}); correct it") from None


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        return codec.decode(read_text(path), dict[str, Any])
    except ValueError as error:
        raise UsageError(f"{path} is not a JSON object ({error}); correct it") from None

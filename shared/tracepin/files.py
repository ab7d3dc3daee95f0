"""The files that people write: text, YAML and tool definitions."""

from pathlib import Path
from typing import Any

import yaml

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.wire.chat import read_tools


class _Loader(yaml.SafeLoader):
    """PyYAML would silently keep only the last of two equal keys."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if (name := str(key.value)) in lines:
                problem = f"{name} is already set on line {lines[name]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[name] = key.start_mark.line + 1
        return mapping


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        given = yaml.load(path.read_bytes(), _Loader) or {}
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}, line {line}: {error.problem}; correct the YAML there") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UsageError(f"{path} is not readable as YAML; save it as UTF-8 text") from None
    if not isinstance(given, dict):
        raise UsageError(f"{path} must hold settings, one `key: value` a line")
    return given


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_tools_file(path: Path) -> list[dict[str, Any]]:
    try:
        tools = codec.decode(read_text(path))
        return read_tools(tools.get("tools") if isinstance(tools, dict) else tools)
    except ValueError as error:
        raise UsageError(f"{path} is not a JSON list of tool definitions ({error}); correct it") from None

"""Write the starter files, and JSON Schemas for editors, into the working directory."""

import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tracepin.config.case_file import CaseFile
from tracepin.config.project import FILE_NAME, Config
from tracepin.errors import UsageError

SCHEMA_FOLDER = Path("tracepin-schemas")
SCHEMAS = ("config.json", "cases.json")
EXAMPLE = ("example.cases.yaml", "example.prompt.txt")  # of no use without each other
Schema = dict[str, Any]

# YAML 1.2 reads these as text.
SWITCH_WORDS = [spell(word) for word in ("yes", "no", "on", "off") for spell in (str.lower, str.title, str.upper)]
SWITCH: Schema = {"anyOf": [{"type": "boolean"}, {"enum": SWITCH_WORDS}]}
EMPTY: Schema = {"type": "null"}


def start_project() -> Iterator[str]:
    """Write the starter files, and give lines on what was done and what to do next. A deleted example stays deleted."""
    try:
        if all((SCHEMA_FOLDER / name).exists() for name in SCHEMAS):
            _write_schemas()
            yield (
                f"Updated the schemas in {SCHEMA_FOLDER}/. "
                "To write the starter files too, delete that folder and run `init` again."
            )
        else:
            yield from _first_time()
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}; move it, or use another folder") from None


def _first_time() -> Iterator[str]:
    if os.path.lexists(FILE_NAME):
        link = _starter(FILE_NAME).decode().partition("\n")[0]
        yield f"Kept your {FILE_NAME}. For completion in an editor, start it with:\n  {link}"
    else:
        yield _copy(FILE_NAME)
    if taken := [name for name in EXAMPLE if os.path.lexists(name)]:
        yield f"Kept your {' and '.join(taken)}, and wrote no example."
    else:
        yield from map(_copy, EXAMPLE)
    _write_schemas()
    yield f"Wrote {SCHEMA_FOLDER}/, which gives editors completion. Commit it with the rest."
    yield "\nNext:\n  tracepin lint"
    if not taken:
        yield f"  export OPENAI_API_KEY=...\n  tracepin run {EXAMPLE[0]}"


def _starter(name: str) -> bytes:
    return files("tracepin_console.starter").joinpath(name).read_bytes()


def _copy(name: str) -> str:
    with Path(name).open("xb") as file:
        file.write(_starter(name))
    return f"Wrote {name}"


def _write_schemas() -> None:
    SCHEMA_FOLDER.mkdir(exist_ok=True)
    for name, schema in zip(SCHEMAS, (config_schema(), cases_schema()), strict=True):
        (SCHEMA_FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")


class _ForEditors(GenerateJsonSchema):
    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return dict(SWITCH)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def cases_schema() -> Schema:
    generated = CaseFile.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect} | generated | {"title": "tracepin case file"}


def config_schema() -> Schema:
    """Give pydantic's schema of the config, widened by the short forms that its validators accept."""
    schema = Config.model_json_schema(schema_generator=_ForEditors)
    keys, blocks = schema["properties"], schema["$defs"]
    provider, signal = blocks["ProviderSettings"], blocks["SignalPolicy"]
    del provider["required"]  # a vendor's address is known
    provider["type"] = ["object", "null"]
    keys["providers"]["additionalProperties"] = False
    _widen(provider["properties"], "azure", SWITCH)
    _widen(signal["properties"], "action", {"const": False})
    _widen(blocks, "SignalPolicy", signal["properties"]["action"])
    for key in keys:
        others = (EMPTY, SWITCH) if key in ("judge", "redact") else (EMPTY,)
        _widen(keys, key, *others)
    own = {"title": "tracepin.yaml", "type": ["object", "null"]}
    return {"$schema": _ForEditors.schema_dialect} | schema | own


def _widen(holder: Schema, key: str, *forms: Schema) -> None:
    usual = holder[key].get("anyOf") or [holder[key]]
    holder[key] = {"anyOf": [*usual, *(form for form in forms if form not in usual)]}

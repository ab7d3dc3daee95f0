"""JSON Schemas for editors: pydantic's own, widened by the short forms that validators accept."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tracepin.config.case_file import CaseFile
from tracepin.config.project import Config

Schema = dict[str, Any]

# YAML 1.2 reads these as text.
SWITCH_WORDS = [spell(word) for word in ("yes", "no", "on", "off") for spell in (str.lower, str.title, str.upper)]
SWITCH: Schema = {"anyOf": [{"type": "boolean"}, {"enum": SWITCH_WORDS}]}
EMPTY: Schema = {"type": "null"}


class _ForEditors(GenerateJsonSchema):
    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return dict(SWITCH)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def cases_schema() -> Schema:
    generated = CaseFile.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect} | generated | {"title": "tracepin case file"}


def config_schema() -> Schema:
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

"""What a file of written cases may hold."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from tracepin.config.expectations import CallSettings, Expectations, Filled
from tracepin.model.chat import NUMERIC_PARAMETERS, read_messages, read_number, read_tools
from tracepin.model.settings import Text, one_or_more

MAX_CASES = 100_000


class StubSettings(CallSettings):
    result: JsonValue


def _by_tool(given: Any) -> Any:
    return [{"tool": tool, "result": result} for tool, result in given.items()] if isinstance(given, dict) else given


Stubs = Annotated[
    tuple[StubSettings, ...],
    BeforeValidator(_by_tool, json_schema_input_type=list[StubSettings] | dict[str, JsonValue]),
]
Tools = Annotated[list[dict[str, JsonValue]], AfterValidator(read_tools)]


class WrittenCase(Expectations):
    name: Annotated[Filled, Field(max_length=300)]
    input: Text | None = None
    history: Annotated[list[dict[str, JsonValue]], AfterValidator(read_messages)] = Field(default_factory=list)
    variables: dict[str, Text] = Field(default_factory=dict)
    tools: Tools | None = None
    stubs: Stubs = ()
    tags: Annotated[tuple[Filled, ...], one_or_more(Filled)] = ()
    stratum: Filled | None = None
    smoke: bool = False


class CaseFile(Expectations):
    """A case file. Its own `must` and `should` hold for every case, pinned ones too. Paths are relative to it."""

    model: Filled | None = None
    prompt: Path | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    tools: Path | Tools | None = None
    variables: dict[str, Text] = Field(default_factory=dict)
    stubs: Stubs = ()
    pinned: Filled | None = None
    strata: dict[Text, Expectations] = Field(default_factory=dict)
    sheet: Path | None = None
    cases: tuple[WrittenCase, ...] = Field(default=(), max_length=MAX_CASES)

    @field_validator("parameters")
    @classmethod
    def _only_decoding(cls, parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if reserved := {"model", "messages", "tools"} & parameters.keys():
            raise ValueError(f"{reserved.pop()} is not a decoding parameter; it has a key of its own")
        quoted = {name: read_number(parameters.get(name)) for name in NUMERIC_PARAMETERS}
        return parameters | {name: number for name, number in quoted.items() if number is not None}

    @model_validator(mode="after")
    def _has_cases(self) -> Self:
        if not (self.cases or self.sheet or self.pinned):
            raise ValueError("it has no cases; list them under `cases`, or name a CSV `sheet` or a `pinned` suite")
        return self

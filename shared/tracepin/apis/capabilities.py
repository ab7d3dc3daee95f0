"""The parameters and features that a model accepts."""

from typing import Literal

from pydantic import Field, field_validator

from tracepin.model.settings import Settings


class Capabilities(Settings):
    """What a model takes. Whatever is left out is as usual for the provider, or is learnt from its refusals."""

    api: Literal["openai-chat", "openai-responses"] | None = None  # at a provider that serves both
    rejects: tuple[str, ...] = ()
    output_cap: Literal["max_tokens", "max_completion_tokens"] | None = None
    default_output_cap: int = Field(default=8192, gt=0)  # for an API that demands one
    instruction_role: Literal["system", "developer", "user"] | None = None
    later_system: bool = True  # Anthropic's system role in the middle of a conversation
    call_ids: Literal["any", "nine"] = "any"
    structured_output: Literal["schema", "prompt"] = "schema"
    forced_tools: bool = True
    strict_tools: bool = True
    earlier_reasoning: bool = True
    thought_signatures: bool = False
    demands_reasoning: bool = False

    @field_validator("rejects")
    @classmethod
    def _only_parameters(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not {"model", "messages", "tools"}.isdisjoint(names):
            raise ValueError("must name parameters such as temperature; a replay needs its model, messages and tools")
        return names

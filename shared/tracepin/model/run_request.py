"""A request for a run, as the command line or CI makes it."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from tracepin.model.arm import Change
from tracepin.model.chat import read_tools
from tracepin.model.money import Budget
from tracepin.model.policy import Preset
from tracepin.model.run import Unrecorded
from tracepin.model.templates import template_of

MAX_CANDIDATES = 8

Name = Annotated[str, Field(min_length=1, max_length=300)]


class RunRequest(Budget):
    suite: Name
    models: tuple[Name, ...] = Field(default=(), max_length=MAX_CANDIDATES)
    system_prompt: str | None = None
    append_prompt: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    tools: list[dict[str, Any]] | None = None
    template: str | None = None
    old_template: str | None = None
    earlier_templates: tuple[str, ...] = Field(default=(), max_length=200)
    variables: dict[str, str] = Field(default_factory=dict)
    candidates: tuple[Name, ...] = ()
    agent: Name | None = None
    unrecorded: Unrecorded | None = None
    live: tuple[Name, ...] = ()
    baseline: Name | None = None
    baseline_agent: Name | None = None
    baseline_ref: Name | None = None
    baseline_folder: Path | None = None
    baseline_model: Name | None = None
    no_baseline: bool = False
    early_stop: bool = False
    strict: bool = False
    preset: Preset | None = None
    smoke: bool = False
    strata: tuple[Name, ...] = ()
    cases: tuple[Name, ...] = ()
    tags: tuple[Name, ...] = ()
    failed: bool = False
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    typed: tuple[Name, ...] = Field(default=(), max_length=100)  # the command line, from the suite on
    commit: str | None = Field(default=None, pattern=r"^[\w.+-]{1,80}$")

    @field_validator("tools")
    @classmethod
    def _well_formed_tools(cls, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        return None if tools is None else read_tools(tools)

    @field_validator("system_prompt", "append_prompt")
    @classmethod
    def _not_blank(cls, text: str | None) -> str | None:
        if text is not None and not text.strip():
            raise ValueError("is empty, so it would test nothing; check the file or variable that it comes from")
        return text

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if reserved := {"model", "messages", "tools"} & self.parameters.keys():
            raise ValueError(f"{reserved.pop()} is not a decoding parameter; it has an option of its own")
        if max(1, len(self.models)) * max(1, len(self.candidates)) > MAX_CANDIDATES:
            raise ValueError(f"a run compares at most {MAX_CANDIDATES} candidates; name fewer")
        if self.template is not None and self.system_prompt is not None:
            raise ValueError("--template and --system-prompt both replace the prompt; drop one")
        if self.no_baseline and (self.baseline_model or self.early_stop or self.strict):
            raise ValueError("--no-baseline cannot go with --baseline-model, --early-stop or --strict; drop one")
        return self

    def baseline_change(self) -> Change:
        return Change(model=self.baseline_model, template=template_of(self.old_template))

    def candidate_change(self, model: str | None) -> Change:
        template = template_of(self.template)
        return Change(None, model, self.system_prompt, self.append_prompt, self.parameters, self.tools, template)

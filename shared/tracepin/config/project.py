"""`tracepin.yaml`, and the environment variables that override it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from tracepin.config.expectations import ScopedExpectations
from tracepin.config.judge import JudgeSettings
from tracepin.config.providers import VENDORS, ProviderSettings, with_address
from tracepin.errors import UsageError
from tracepin.files import read_text, read_tools_file, read_yaml
from tracepin.model.arm import Change
from tracepin.model.intents import Intent
from tracepin.model.money import Budget, Price
from tracepin.model.policy import Policy
from tracepin.model.run import Name, Unrecorded
from tracepin.model.settings import Settings, describe, one_or_more, switched
from tracepin.model.templates import template_of
from tracepin.model.tool_rules import ToolRules

FILE_NAME = "tracepin.yaml"
OVERRIDES = {"database": "TRACEPIN_DATABASE", "broker": "TRACEPIN_BROKER"}

WebhookEvent = Literal["pass", "regression", "inconclusive", "error"]
ProviderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,60}$")]
Intents = Annotated[tuple[Intent, ...], one_or_more(Intent)]
EVERY_SUITE = "*"


def _by_suite(expected: Any) -> Any:
    return expected if isinstance(expected, dict) else {EVERY_SUITE: expected}


class ArmSettings(Settings):
    """A `Change` as the config spells it: a candidate, or what production runs now in place of the recording."""

    model: str | None = None
    system_prompt: Path | None = None
    append_prompt: str | None = None
    template: Path | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    tools: Path | None = None
    agent: str | None = None
    ref: str | None = None
    folder: Path | None = None

    def read(self) -> Change:
        """Read the files that it names. The planner adds the agent, whose code may have to be checked out."""
        return Change(
            model=self.model,
            system_prompt=read_text(self.system_prompt) if self.system_prompt else None,
            append_prompt=self.append_prompt,
            parameters=self.parameters,
            tools=read_tools_file(self.tools) if self.tools else None,
            template=template_of(read_text(self.template)) if self.template else None,
        )


class TargetSettings(Settings):
    url: str = Field(pattern=r"^https?://[^\s@]+$")
    token_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    max_in_flight: int = Field(default=8, ge=1, le=10_000)


class ReplaySettings(Settings):
    unrecorded: Unrecorded | None = None
    live: tuple[str, ...] = ()
    allow: tuple[str, ...] = Field(default=(), max_length=200)
    link: tuple[str, ...] = ()
    guard: Literal["namespace", "hooks"] | None = None
    processes: int | None = Field(default=None, ge=1, le=256)
    timeout_s: float = Field(default=60, gt=0)

    @field_validator("allow")
    @classmethod
    def _each_names_one_thing(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for number, name in enumerate(names, 1):
            address = re.fullmatch(r"[\w.-]+:(\d{1,5})", name)
            is_path = "/" in name and "://" not in name
            if not (is_path or name.isidentifier() or (address and 0 < int(address[1]) < 2**16)):
                raise ValueError(f"entry {number} must be HOST:PORT, a path with a slash in it, or a variable's name")
        return names


class ClusterSettings(Settings):
    lease_s: float = Field(default=15, ge=2)
    worker_wait_s: float = Field(default=120, gt=0)
    trace_text_in_replies: bool = False


class WebhookSettings(Settings):
    """The `webhook` block. The address is a secret, so it comes from the variable that `url_env` names."""

    url_env: str = Field(default="TRACEPIN_WEBHOOK_URL", pattern=r"^[A-Z_][A-Z0-9_]*$")
    format: Literal["slack", "json"] | None = None
    on: Annotated[tuple[WebhookEvent, ...], one_or_more(WebhookEvent)] = get_args(WebhookEvent)
    trace_text: bool = False


class DriftSettings(Settings):
    """The `drift` block: the suites that the scheduler checks for drift. There are none by default, since it costs."""

    suites: Annotated[tuple[Name, ...], one_or_more(Name)] = ()
    every_hours: float = Field(default=24, ge=1, le=24 * 365)
    max_cost: float | None = Field(default=None, gt=0)  # of each check


class EmbeddingSettings(Settings):
    model: str


class Redaction(Settings):
    patterns: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    detector: str | None = None

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for number, pattern in enumerate(patterns, 1):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    f"pattern {number} is not a valid regular expression ({error.msg}); correct it"
                ) from None
        return patterns


class Config(Settings):
    database: str = "sqlite:///.tracepin/tracepin.db"
    broker: str | None = None
    app_url: str | None = Field(default=None, pattern=r"^https?://[\w.:\[\]-]+/?$")
    providers: dict[ProviderName, ProviderSettings] = Field(default_factory=dict, validate_default=True)
    judge: JudgeSettings | None = Field(default_factory=JudgeSettings)
    embeddings: EmbeddingSettings | None = None
    assertions: tuple[ScopedExpectations, ...] = ()
    expect: Annotated[
        dict[str, Intents], BeforeValidator(_by_suite, json_schema_input_type=dict[str, Intents] | Intents)
    ] = Field(default_factory=dict)
    baseline: ArmSettings = Field(default_factory=ArmSettings)
    baselines: dict[str, ArmSettings] = Field(default_factory=dict)
    candidates: dict[str, ArmSettings] = Field(default_factory=dict)
    targets: dict[ProviderName, TargetSettings] = Field(default_factory=dict)
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    policy: Policy = Field(default_factory=Policy)
    tools: ToolRules = Field(default_factory=ToolRules)
    budget: Budget = Field(default_factory=Budget)
    prices: dict[str, Price] = Field(default_factory=dict)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    webhook: WebhookSettings = Field(default_factory=WebhookSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
    redact: Redaction | None = Field(default_factory=Redaction)
    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    run_retention_days: float | None = Field(default=None, gt=0, le=36_500)
    refresh_days: Literal[False] | Annotated[float, Field(gt=0)] = 7

    @model_validator(mode="before")
    @classmethod
    def _empty_blocks_are_defaults(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @field_validator("providers", mode="before")
    @classmethod
    def _openai_by_default(cls, providers: Any) -> Any:
        providers = providers or {"openai": {}}
        if not isinstance(providers, dict):
            return providers
        return {name: with_address({} if given is None else given, name) for name, given in providers.items()}

    @field_validator("judge", "redact", mode="before")
    @classmethod
    def _switch(cls, block: Any) -> Any:
        return switched(block)

    @model_validator(mode="after")
    def _broker_is_redis(self) -> Self:
        if self.broker and not self.broker.startswith(("redis://", "rediss://")):
            raise ValueError("broker (or TRACEPIN_BROKER) must be an address such as redis://host:6379/0")
        return self

    @property
    def default_provider(self) -> str:
        return next(iter(self.providers))

    def provider(self, name: str) -> ProviderSettings | None:
        """Find a configured provider, or else a vendor of that name. A cluster serves only configured ones."""
        if name in self.providers or self.broker or name not in VENDORS:
            return self.providers.get(name)
        try:
            return ProviderSettings.model_validate(with_address({}, name))
        except ValidationError as error:
            raise UsageError(f"{VENDORS[name].url_env}: {describe(error)}") from None

    def locate(self, model: str) -> tuple[str, str]:
        """Split `PROVIDER:MODEL`. A colon after anything else is part of the name, as in `llama3:8b`."""
        prefix, _, rest = model.partition(":")
        return (prefix, rest) if rest and self.provider(prefix) else (self.default_provider, model)

    def expected_in(self, suite: str) -> tuple[str, ...]:
        """Give the intended changes of a suite, which is named as on the command line: with a version, or by a file."""
        unversioned = suite.partition("@")[0]
        names = {EVERY_SUITE, suite, unversioned, Path(unversioned).name.partition(".")[0]}
        return tuple(intent for name, intents in self.expect.items() if name in names for intent in intents)

    def require_broker(self) -> str:
        if not self.broker:
            raise UsageError(f"this command needs a broker: set TRACEPIN_BROKER, or broker in {FILE_NAME}")
        return self.broker


def load_config(path: Path | None = None) -> Config:
    """Load the config from the file that TRACEPIN_CONFIG names, or else `path`, or else the working directory."""
    named = os.environ.get("TRACEPIN_CONFIG")
    path = Path(named or path or FILE_NAME)
    given = read_yaml(path) if named or path.exists() else {}
    overrides = {key: value for key, name in OVERRIDES.items() if (value := os.environ.get(name))}
    try:
        return Config.model_validate(given | overrides)
    except ValidationError as error:
        raise UsageError(f"{path}: {describe(error)}") from None

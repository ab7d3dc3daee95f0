"""The two sides of a comparison, and the request that each makes of a case."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from tracepin import codec
from tracepin.model.case import Case, Written
from tracepin.model.chat import PROVIDER_EXTRAS, UNREAD, Message, Request, instructions_of, text_of
from tracepin.model.suite import RecordedModel
from tracepin.model.templates import Template, Variables

# These shape the delivery of a reply, or leave something behind at the provider; no replay wants them.
NEVER_SENT = ("stream", "stream_options", "n", "store", "metadata")


class Agent(Struct, frozen=True, omit_defaults=True):
    """The user's own code: a configured target or, if `folder` is set, a Python function."""

    name: str
    folder: str | None = None
    commit: str | None = None
    copy_of: tuple[str, ...] = ()  # if the folder is in a copy of the working tree: the copy's top, and the tree's

    @property
    def label(self) -> str:
        return f"{self.name}@{self.commit[:8]}" if self.commit else self.name


class Recordings(Struct, omit_defaults=True):
    """The stored turns that stand for an arm in a comparison, which replays nothing."""

    key: str
    value: str
    pair_by: str | None = None
    conversations: list[int] = []  # with no pairs: the conversation of each of its cases, which follow the baseline's


class Change(Struct, omit_defaults=True):
    """What an arm puts in place of the recording's settings. The config, options and case files all give one."""

    provider: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    append_prompt: str | None = None
    parameters: dict[str, Any] = {}  # a null removes the recorded parameter
    tools: list[dict[str, Any]] | None = None
    template: Template | None = None
    agent: Agent | None = None
    recordings: Recordings | None = None

    @property
    def texts(self) -> list[Any]:
        return [
            self.system_prompt,
            self.append_prompt,
            self.tools,
            self.template and msgspec.to_builtins(self.template),
        ]

    @property
    def identity(self) -> str:
        """A fingerprint of the change that does not depend on which other versions of its template are known."""
        return codec.fingerprint(replace(self, template=self.template and replace(self.template, known=[], style="")))

    def overlaid(self, other: "Change") -> "Change":
        """Give this change with whatever the other one sets laid over it."""
        given = {name: value for name, value in asdict(other).items() if value is not None}
        return replace(self, **given | {"parameters": self.parameters | other.parameters})

    def apply(self, request: Request, written: Written | None = None, variables: Variables | None = None) -> Request:
        changed = request | self.parameters
        if self.parameters:
            changed |= self._without_replaced_extras(request)
        if self.model is not None:
            changed["model"] = self.model
        if self.tools is not None:
            changed["tools"] = self.tools
        if self.template:
            changed["messages"] = self.refilled(request["messages"], written, variables) or request["messages"]
        if self.system_prompt is not None or self.append_prompt:
            changed["messages"] = self._with_prompt(changed["messages"])
        return changed

    def _without_replaced_extras(self, request: Request) -> Request:
        """Give a request's extras without the parameters that this change removes, or supplies a value for."""
        removed = {name for name, value in self.parameters.items() if value is None}
        replaced = dict.fromkeys(PROVIDER_EXTRAS, removed) | {UNREAD: set(self.parameters)}
        return {
            key: {name: value for name, value in request[key].items() if name not in names}
            for key, names in replaced.items()
            if request.get(key)
        }

    def apply_after_handoff(self, request: Request, variables: Variables | None = None) -> Request:
        """Change the request of an agent that was handed to. A new prompt or new tools are the first agent's alone."""
        change = Change(model=self.model, parameters=self.parameters, template=self.template)
        return _sendable(change.apply(request, variables=variables))

    def refilled(
        self, messages: list[Message], written: Written | None, variables: Variables | None = None
    ) -> list[Message] | None:
        """Give the messages with their prompt rebuilt from the template, or None if it does not fit them."""
        if self.template is None:
            return messages
        if not (written and written.is_prompted):
            return self.template.refill_messages(messages, variables)
        text = self.template.filled(written.defaults | self.template.values | written.variables)
        return None if text is None else [messages[0] | {"content": text}, *messages[1:]]

    def _with_prompt(self, messages: list[Message]) -> list[Message]:
        old = instructions_of(messages)
        text = self.system_prompt if self.system_prompt is not None else text_of(old or {})
        if self.append_prompt and not text.endswith(self.append_prompt):  # it does once the change is accepted
            text = f"{text}\n\n{self.append_prompt}" if text else self.append_prompt
        if old is None:
            return [{"role": "system", "content": text}, *messages]
        return [old | {"content": text} if message is old else message for message in messages]

    def describe(self) -> str:
        parts = (
            self.agent and self.agent.label,
            self.model,
            self.template and "new template",
            self.system_prompt is not None and "new system prompt",
            self.append_prompt and "appended prompt",
            self.tools is not None and "new tools",
            *(f"{name}={codec.encode_text(value)}" for name, value in self.parameters.items()),
        )
        return ", ".join(part for part in parts if part)


class Arm(Struct):
    """One side of a comparison: the recorded request, updated to what production runs now, and then changed."""

    label: str
    default_provider: str
    production: Change
    change: Change

    @property
    def fingerprint(self) -> str:
        return codec.fingerprint([self.default_provider, self.production.identity, self.change.identity])

    @property
    def provider(self) -> str:
        """The provider whose queue this arm's replays go on."""
        return self.change.provider or self.production.provider or self.default_provider

    @property
    def agent(self) -> Agent | None:
        return self.change.agent or self.production.agent

    @property
    def recordings(self) -> Recordings | None:
        return self.change.recordings

    def target(self, recorded: RecordedModel) -> tuple[str, str | None]:
        """Give the provider and model that this arm uses for the cases that were recorded on a model."""
        provider, model = recorded.provider or self.default_provider, recorded.model
        for change in self._changes(recorded.supersedes):
            provider, model = change.provider or provider, change.model or model
        return provider, model

    def fits(self, case: Case) -> bool:
        """Whether its template, if it has one, can be filled in for a case."""
        change = self.change if self.change.template else self.production
        return change.refilled(case.request["messages"], case.written, case.template_variables) is not None

    def _changes(self, superseded: str | None) -> tuple[Change, ...]:
        """List the changes to apply. A case that was accepted over production's change skips that change."""
        is_outranked = superseded is not None and superseded == self.production.identity
        # A new template is filled in from the recording itself, which may hold values that the old one has dropped.
        production = replace(self.production, template=None) if self.change.template else self.production
        return (self.change,) if is_outranked else (production, self.change)

    def render(self, case: Case) -> tuple[str, Request]:
        """Give the provider to ask, and the first request that this arm makes for a case."""
        provider, request = case.provider or self.default_provider, case.request
        for change in self._changes(case.supersedes):
            provider, request = (
                change.provider or provider,
                change.apply(request, case.written, case.template_variables),
            )
        return provider, _sendable(request)

    def render_handoffs(self, case: Case) -> Case:
        """Give the case with the requests that this arm makes after its handoffs."""
        for change in self._changes(case.supersedes):
            case = case.with_later_requests(partial(change.apply_after_handoff, variables=case.template_variables))
        return case


def _sendable(request: Request) -> Request:
    unsent = NEVER_SENT if request.get("tools") else (*NEVER_SENT, "tools", "tool_choice", "parallel_tool_calls")
    return {key: value for key, value in request.items() if value is not None and key not in unsent}

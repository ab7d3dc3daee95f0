"""Redact the new prompts and tools of a run's arms."""

from typing import Any

import msgspec

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.arm import Arm
from tracepin.model.run import BASELINE
from tracepin.model.suite import Suite
from tracepin.model.templates import Template
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.redaction.redactor import SECRET_VARIABLE
from tracepin.services.redactor import installed_redactor, installed_secret
from tracepin.store.database import Connection


def redact_arms(connection: Connection, config: Config, suite: Suite, arms: list[Arm]) -> None:
    """Give new prompts and tools the recordings' pseudonyms, or else their answers would seem to differ."""
    changes = [change for change in (arms[BASELINE].production, *(arm.change for arm in arms)) if any(change.texts)]
    redactor = installed_redactor(config, connection) if changes and suite.contents.redacted_with else None
    for change in changes if redactor or suite.contents.written else ():
        if redactor is None:  # written cases are stored as they were written, but for keys
            texts = with_keys_pseudonymised(change.texts, list[Any], installed_secret(connection))
        else:
            texts = redactor.value(change.texts)
        if redactor and texts != change.texts and suite.contents.redacted_with != [redactor.secret_id]:
            raise UsageError(
                f"the new prompt or tools hold a value that is redacted, and {suite.name} was redacted with another "
                f"secret; set {SECRET_VARIABLE} to the recorder's, or to what `tracepin traces secret` prints there"
            )
        change.system_prompt, change.append_prompt, change.tools, template = texts
        change.template = template and msgspec.convert(template, Template)

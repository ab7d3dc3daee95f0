"""Assertions that hold for redacted text as they would for the original."""

from typing import Any

import msgspec
from msgspec.structs import replace

from tracepin.config.project import Config
from tracepin.model.assertions import Assertion, PureCheck
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.redaction.redactor import Redactor
from tracepin.services.redactor import installed_redactor, installed_secret
from tracepin.store.database import Connection


def storable(
    connection: Connection, config: Config, assertions: list[Assertion], for_redacted: bool
) -> list[Assertion]:
    """Replace the keys in assertions. With `for_redacted`, also give each the pseudonyms of its other values."""
    assertions = with_keys_pseudonymised(assertions, list[Assertion], installed_secret(connection))
    redactor = installed_redactor(config, connection) if for_redacted and assertions else None
    return [_with_pseudonyms(each, redactor) for each in assertions] if redactor else assertions


def _with_pseudonyms(assertion: Assertion, redactor: Redactor) -> Assertion:
    if not isinstance(check := assertion.check, PureCheck):
        return assertion
    plain: dict[str, Any] = msgspec.to_builtins(check)
    redacted = msgspec.convert(redactor.value(plain) | {"kind": plain["kind"]}, type(check))
    return assertion if redacted == check else replace(assertion, redacted=redacted)

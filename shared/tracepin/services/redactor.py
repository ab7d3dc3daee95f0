"""The redactor of this installation: its config's rules, keyed by its secret."""

import os
import sys
from pkgutil import resolve_name
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.assertions import Assertion, PureCheck
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.redaction.names import names_detector
from tracepin.store import installation
from tracepin.store.database import Connection
from tracepin.traces.redaction import SECRET_VARIABLE, Detector, Redactor


def installed_redactor(config: Config, connection: Connection) -> Redactor | None:
    if (rules := config.redact) is None:
        return None
    return Redactor(installed_secret(connection).encode(), rules.patterns, rules.keep, _detector(rules.detector))


def installed_secret(connection: Connection) -> str:
    return os.environ.get(SECRET_VARIABLE) or installation.redaction_secret(connection)


def _detector(name: str | None) -> Detector | None:
    if name is None:
        return None
    if name == "names":
        return names_detector()
    if "" not in sys.path:
        sys.path.append("")  # the user's own module, in the working directory
    try:
        return cast(Detector, resolve_name(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"redact.detector: cannot load {name} ({error}); write names, or module:function") from None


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

"""The redactor of this installation: its config's rules, keyed by its secret."""

import os
import sys
from pkgutil import resolve_name
from typing import cast

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.redaction.redactor import SECRET_VARIABLE, Detector, Redactor
from tracepin.store import installation
from tracepin.store.database import Connection


def installed_redactor(config: Config, connection: Connection) -> Redactor | None:
    if (rules := config.redact) is None:
        return None
    return Redactor(installed_secret(connection).encode(), rules.patterns, rules.keep, _detector(rules.detector))


def installed_secret(connection: Connection) -> str:
    return os.environ.get(SECRET_VARIABLE) or installation.redaction_secret(connection)


def _detector(name: str | None) -> Detector | None:
    if name is None:
        return None
    if "" not in sys.path:
        sys.path.append("")  # the user's own module, in the working directory
    try:
        return cast(Detector, resolve_name(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"redact.detector: cannot load {name} ({error}); name it as module:function") from None

"""Fix the intended changes that a run's candidates must make."""

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.model.run import RunRequest
from tracepin.model.suite import Suite
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.services.redactor import installed_redactor, installed_secret
from tracepin.store.database import Connection


def intents_for(connection: Connection, config: Config, suite: Suite, request: RunRequest) -> list[str]:
    """Give the request's intended changes with the recordings' pseudonyms, or refuse them if they cannot be checked."""
    if not (intents := list(dict.fromkeys(request.expect))):
        return []
    if config.judge is None:
        raise UsageError("an intended change needs the judge, which is off; set judge.model")
    if config.policy.action("assertions") != "block":
        raise UsageError(
            "an intended change is checked as an assertion, but the policy does not let assertions block; "
            "set that signal to block"
        )
    intents = with_keys_pseudonymised(intents, list[str], installed_secret(connection))
    redactor = installed_redactor(config, connection) if suite.contents.redacted_with else None
    return list(redactor.value(intents)) if redactor else intents

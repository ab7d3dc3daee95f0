"""The environment of a replay: credentials have dummy values, and telemetry is off."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from tracepin.redaction.detect import find
from tracepin.redaction.pseudonyms import KEY_PREFIX

CREDENTIAL_WORD = re.compile(
    r"(KEY|TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|WEBHOOK|CONNECTION_STRING|(^|_)(AUTH|DSN|PASS|PAT)|_PWD)S?($|_)",
    re.IGNORECASE,
)
PLAIN_SETTING = re.compile(r"[\d.]{0,6}|true|false|yes|no|on|off|none", re.IGNORECASE)  # as in MAX_TOKENS=500
PLAIN_WORDS = re.compile(r"[A-Za-z_-]{0,16}\d{0,3}")  # as in AUTH_MODE=jwt
UNSET = re.compile(r"TRACEPIN_.*|.*_PROXY|SENTRY_DSN", re.IGNORECASE)
URL = re.compile(r"([\w+.-]+://)([^/@]*@)?([^/?]*)(.*)", re.DOTALL)
ASSIGNMENT = re.compile(r"""^(\s*(?:export\s+)?(\w+)\s*=\s*)("[^"]*"|'[^']*'|[^\s#]*)""", re.MULTILINE)

NO_KEY = "replay"
SETTINGS = {
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), NO_KEY),
    # What a replay does is not production, so no tracing may export it.
    **dict.fromkeys(("OTEL_SDK_DISABLED", "OPENAI_AGENTS_DISABLE_TRACING", "DO_NOT_TRACK"), "true"),
    **dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false"),
    **dict.fromkeys(("LANGFUSE_TRACING_ENABLED", "LOGFIRE_SEND_TO_LOGFIRE", "ANONYMIZED_TELEMETRY"), "false"),
    "DD_TRACE_ENABLED": "false",
    # These libraries would otherwise look for news on the network.
    **dict.fromkeys(("HF_HUB_OFFLINE", "PYDANTIC_AI_NO_VERSION_CHECK"), "1"),
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",  # Both arms must walk a set in the same order.
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
}


def replay_environment(provider_keys: Collection[str], allowed: Collection[str], temporary: Path) -> dict[str, str]:
    """Make a replay's environment from this process's. No provider's key is passed on, even if it is allowed."""
    environment = {"TIKTOKEN_CACHE_DIR": str(Path(tempfile.gettempdir(), "data-gym-cache"))}  # in the real TMPDIR
    for name, value in os.environ.items():
        if name in provider_keys:
            environment[name] = NO_KEY
        elif name in allowed:
            environment[name] = value
        elif not UNSET.fullmatch(name):
            environment[name] = dummy_value(name, value)
    return environment | SETTINGS | {"TMPDIR": str(temporary)}


def without_credentials(text: str, allowed: Collection[str]) -> str:
    """Give the text of a `.env` file as a replay should see it."""

    def replaced(assignment: re.Match[str]) -> str:
        start, name, written = assignment.groups()
        value = written.strip("\"'")
        if name in allowed or not value:
            return assignment[0]
        if UNSET.fullmatch(name):
            return ""
        return start + written.replace(value, SETTINGS.get(name, dummy_value(name, value)))

    return ASSIGNMENT.sub(replaced, text)


def dummy_value(name: str, value: str) -> str:
    """Blank out what looks like a credential, by its name or by its value. It keeps its shape, which code may check."""
    if _is_named_as_credential(name, value):
        if url := URL.fullmatch(value):
            return url[1] + _blanked(url[2] or "") + url[3] + _blanked(url[4])
        prefix = found[0] if (found := KEY_PREFIX.match(value)) else ""
        return prefix + _blanked(value.removeprefix(prefix))
    for start, end, kind in find(value):
        if kind in ("key", "secret"):
            value = value[:start] + _blanked(value[start:end]) + value[end:]
    return value


def _is_named_as_credential(name: str, value: str) -> bool:
    words = list(CREDENTIAL_WORD.finditer(name))
    if not words:
        return False
    if not words[-1][0].endswith("_"):  # The name ends with that word.
        return ("PASS" in name.upper() and value.isdigit()) or not PLAIN_SETTING.fullmatch(value)
    return not (PLAIN_SETTING.fullmatch(value) or PLAIN_WORDS.fullmatch(value))


def _blanked(text: str) -> str:
    return re.sub(r"[^\W\d_]", "x", re.sub(r"\d", "0", text))

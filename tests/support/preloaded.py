"""What the process that commands are forked from has loaded. The install tests start a command from nothing."""

import gc
from contextlib import suppress
from importlib import import_module

import genai_prices

from tracepin.config.project import Config
from tracepin.model.policy import Policy
from tracepin.model.run import RunRequest
from tracepin.model.tool_rules import ToolRules

MODULES = (
    *("aiohttp.web", "alembic.command", "celery.app.base", "celery.apps.worker", "celery.bin.worker"),
    *("genai_prices.data", "kombu.transport.redis", "numpy.ma", "numpy.random", "psycopg", "rapidfuzz"),
    *("redis.asyncio", "rich.progress", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite"),
    *("tracepin.services.import_traces", "tracepin.services.pin", "tracepin_console.cli"),
    *("tracepin_console.reports.output", "tracepin_console.runs.runner", "tracepin_console.web.server"),
    *("tracepin_scheduler.service", "tracepin_workers.service", "tests.support.forking"),
    *("celery.bin.celery", "jinja2", "jsonschema", "openai.resources.embeddings", "openai.resources.models"),
    *("tracepin.store.migrations", "tracepin_console.reports.pages.rendering", "tracepin_workers.providers.openai_sdk"),
)

gc.disable()
for name in MODULES:
    import_module(name)
Config.model_validate({})  # pydantic builds each model on its first use.
for model in (Policy, RunRequest, ToolRules):
    model.model_rebuild()
with suppress(LookupError):  # The list of prices is built, and its patterns compiled, on the first look.
    genai_prices.calc_price(genai_prices.Usage(), "desk", provider_api_url="http://127.0.0.1/v1")
gc.freeze()
gc.enable()

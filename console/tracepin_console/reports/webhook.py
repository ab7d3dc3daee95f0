"""Post how a run ended to a review channel. The address is a secret, so no message holds any part of it."""

import asyncio
import os
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.config.project import WebhookEvent, WebhookSettings
from tracepin.errors import Exit
from tracepin.model.report import EXIT_CODES
from tracepin_console.reports.slack import slack_message
from tracepin_console.reports.view import ResultView

SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
TIMEOUT_S = 5
WAITS_S = (0, 1, 2)  # before each attempt
HEADERS = {"Content-Type": "application/json", "User-Agent": "tracepin"}
OUTCOMES: dict[Exit, WebhookEvent] = {code: verdict for verdict, code in EXIT_CODES.items()}


def post(settings: WebhookSettings, view: ResultView) -> str | None:
    """Post the run's outcome if the settings ask for it, and give what went wrong, if anything did."""
    if _outcome(view) not in settings.on:
        return None
    if not (url := os.environ.get(settings.url_env, "").strip()):
        return f"{settings.url_env} is not set" if settings.model_fields_set else None
    try:
        return asyncio.run(_send(url, body(settings, url, view)))
    except ValueError:
        return f"{settings.url_env} holds no http or https address; set it again"
    except KeyboardInterrupt:
        return "it was interrupted"


def body(settings: WebhookSettings, url: str, view: ResultView) -> bytes:
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError("not a web address")
    if settings.format == "slack" or (settings.format is None and address.hostname in SLACK_HOSTS):
        return codec.encode(slack_message(view))
    summary = {"outcome": _outcome(view), "exit_code": view.result.exit_code, "title": str(view.headline)}
    return codec.encode(summary | {"message": view.result.message or None, "report": view.result.report})


def _outcome(view: ResultView) -> WebhookEvent:
    return OUTCOMES.get(view.result.exit_code, "error")


async def _send(url: str, data: bytes) -> str | None:
    import aiohttp  # slow to load, and most commands post nothing

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S), trust_env=True) as session:
        for wait_s in WAITS_S:
            await asyncio.sleep(wait_s)
            try:
                async with session.post(url, data=data, headers=HEADERS, allow_redirects=False) as response:
                    status = response.status
            except aiohttp.InvalidURL:
                raise
            except TimeoutError:
                problem = f"it did not answer in {TIMEOUT_S:g} s"
            except aiohttp.ClientError as error:
                problem = f"it could not be reached ({type(error).__name__})"
            else:
                if status < 300:
                    return None
                problem = f"it answered HTTP {status}"
                if status < 500 and status not in (408, 429):
                    redirect = ", and no redirect is followed" if status < 400 else ""
                    return f"{problem}{redirect}; check its address and format"
    return f"{problem}, in {len(WAITS_S)} attempts"

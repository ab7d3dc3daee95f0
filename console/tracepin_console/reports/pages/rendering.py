"""Render the HTML templates, in which every value is escaped."""

from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tracepin import codec
from tracepin.model.chat import text_of, tool_calls_of
from tracepin.text import counted, truncate
from tracepin_console.reports import causes, clear_cases, wording
from tracepin_console.reports.pages import diffs, plots
from tracepin_console.reports.view import ResultView, left_out

MARK_STYLES = {"-": "none", "pass~": "pass", "REGRESSION": "regression", "broken": "warning", "fixed": "better"}


def link(*path: object, **query: object) -> str:
    """Build an address in the app. Empty query values are left out."""
    asked = urlencode({name: value for name, value in query.items() if value not in (None, "")}, errors="replace")
    address = "/" + "/".join(quote(str(part), safe="") for part in path)
    return f"{address}?{asked}" if asked else address


def static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    causes=causes,
    clear_cases=clear_cases,
    plots=plots,
    diffs=diffs,
    link=link,
    left_out=left_out,
    text_of=text_of,
    calls_of=tool_calls_of,
)
_templates.filters.update(
    counted=counted,
    percent=wording.percent,
    dollars=wording.dollars,
    number=wording.whole_number,
    time=lambda time: f"{time:%Y-%m-%d %H:%M}",
    sentence=lambda text: text[:1].upper() + text[1:],
    json=codec.encode_text,
    clipped=lambda text: truncate(text, diffs.MAX_TEXT_LENGTH),
    style=lambda mark: MARK_STYLES.get(mark, mark),
)


def render(template: str, **values: Any) -> str:
    """Render a template. Half of a cut emoji becomes a question mark, so that the page can be encoded."""
    return _templates.get_template(f"{template}.html").render(values).encode(errors="replace").decode()


def html_file(view: ResultView) -> str:
    """Render the verdict as one HTML file, which needs no server, script or network."""
    return render("file", view=view, css=Markup(static("app.css") + static("evidence.css")))

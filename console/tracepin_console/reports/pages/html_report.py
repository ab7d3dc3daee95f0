"""The verdict as one HTML file, which needs no server, script or network."""

from markupsafe import Markup

from tracepin.model.report import RunOutcome
from tracepin_console.reports.pages.rendering import render, static


def html_file(ending: RunOutcome) -> str:
    return render("file", ending=ending, css=Markup(static("app.css")))

"""The verdict as one HTML file, which needs no server, script or network."""

from markupsafe import Markup

from tracepin.model.report import RunResult
from tracepin_console.reports.pages.rendering import render, static


def html_file(ending: RunResult) -> str:
    return render("file", ending=ending, css=Markup(static("app.css")))

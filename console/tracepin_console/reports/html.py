"""The verdict as one HTML file, which needs no server, script or network."""

from markupsafe import Markup

from tracepin.report import Ending
from tracepin_console.pages.rendering import render, static


def html_file(ending: Ending) -> str:
    return render("file", ending=ending, css=Markup(static("app.css")))

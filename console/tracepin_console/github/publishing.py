"""The third step: the job summary and the comment. Neither can change the verdict."""

import os

from tracepin.errors import OperationalError
from tracepin_console.github import results, workflow
from tracepin_console.github.comments import Thread
from tracepin_console.github.gate import GateInputs, current
from tracepin_console.github.workflow import PullRequest

MAX_COMMENT_CHARACTERS = 65_536


def main() -> None:
    gate, pull = current(), workflow.pull_request()
    report, footer = gate.markdown.read_text(encoding="utf-8").rstrip(), _footer(gate, pull)
    workflow.add_to_summary(f"{report}\n\n{footer}")
    if pull and workflow.text_input("comment").lower() == "true":
        try:
            _comment(gate, pull, report, footer)
        except OperationalError as error:
            workflow.annotate("warning", "tracepin: No comment", f"{error}. The report is in the job summary.")


def _footer(gate: GateInputs, pull: PullRequest | None) -> str:
    job = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    parts = [f"{results.code(gate.label)} at {pull.head if pull else os.environ['GITHUB_SHA']}", f"[job]({job})"]
    if artifact := os.environ.get("ARTIFACT_URL"):
        parts.append(f"[reports]({artifact})")
    return " · ".join(parts)


def _comment(gate: GateInputs, pull: PullRequest, report: str, footer: str) -> None:
    repository_url = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}".format_map(os.environ)
    thread = Thread(repository_url, pull, workflow.text_input("github-token"))
    marker, author = f"<!-- tracepin {gate.id} -->", workflow.text_input("comment-author")
    earlier = thread.find(marker, author)
    if not earlier and os.environ["VERDICT"] == results.SKIPPED.verdict:
        return  # worth saying only over a verdict that no longer holds
    if thread.has_moved_on():  # asked last, to leave a newer job the least time to get in between
        workflow.annotate("notice", "tracepin: No comment", "The pull request has a newer commit.")
        return
    body = f"{marker}\n{report}\n\n{footer}"
    if len(body) > MAX_COMMENT_CHARACTERS:
        body = f"{marker}\n{report.splitlines()[0]}\n\nThe rest is too long for a comment; see the job.\n\n{footer}"
    comment = thread.write(body, earlier)
    workflow.set_outputs({"comment-url": comment.html_url})
    if comment.user and not comment.is_by(author):
        remedy = f"Set the input comment-author to {comment.user.login}, or each job will add a comment."
        workflow.annotate("warning", "tracepin: The token posts under another name", remedy)

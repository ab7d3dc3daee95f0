"""The Action's third step: the job summary, and one comment on the pull request. Neither can change the verdict."""

import os
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from typing import TypeVar
from urllib.error import HTTPError

from msgspec import Struct

from tracepin import codec
from tracepin.errors import OperationalError
from tracepin.sdk.destinations import NoRedirects
from tracepin_console.github import workflow
from tracepin_console.github.gate import SKIPPED, GateInputs, code, current
from tracepin_console.github.workflow import PullRequest

T = TypeVar("T")

PAGE, TIMEOUT_S = 100, 30
NO_ACCESS = "the token needs `pull-requests: write`, which a pull request from a fork does not get"
REMEDIES = {401: "check the input github-token", 403: NO_ACCESS, 404: NO_ACCESS}
MAX_COMMENT_CHARACTERS = 65_536


class _User(Struct):
    login: str


class Comment(Struct):
    id: int
    html_url: str
    user: _User | None
    body: str = ""

    def is_by(self, login: str) -> bool:
        return self.user is not None and self.user.login.lower() == login.lower()


class _Head(Struct):
    sha: str


class _Pull(Struct):
    head: _Head


@dataclass
class Thread:
    """The comments of one pull request."""

    repository_url: str
    pull: PullRequest
    token: str = field(repr=False)

    def find(self, marker: str, author: str) -> Comment | None:
        """Find the comment by `author` that starts with the marker. Both matter, as anyone can type or quote it."""
        return next((each for each in self._comments() if each.is_by(author) and each.body.startswith(marker)), None)

    def has_moved_on(self) -> bool:
        return self._call("GET", f"pulls/{self.pull.number}", _Pull).head.sha != self.pull.head

    def write(self, body: str, over: Comment | None) -> Comment:
        if over:
            return self._call("PATCH", f"issues/comments/{over.id}", Comment, body)
        return self._call("POST", f"issues/{self.pull.number}/comments", Comment, body)

    def _comments(self) -> Iterator[Comment]:
        """Read every comment. Pages are asked for by number, so that the token never goes to an address in a reply."""
        for page in count(1):
            found = self._call("GET", f"issues/{self.pull.number}/comments?per_page={PAGE}&page={page}", list[Comment])
            yield from found
            if len(found) < PAGE:
                return

    def _call(self, method: str, path: str, reply: type[T], body: str | None = None) -> T:
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "tracepin",
        }
        data = None if body is None else codec.encode({"body": body})
        try:
            request = urllib.request.Request(f"{self.repository_url}/{path}", data, headers, method=method)
            with urllib.request.build_opener(NoRedirects).open(request, timeout=TIMEOUT_S) as response:
                return codec.decode(response.read(), reply)
        except HTTPError as error:
            error.close()
            remedy = REMEDIES.get(error.code, "no redirect is followed" if error.code < 400 else "run the job again")
            raise OperationalError(f"GitHub answered {error.code}; {remedy}") from None
        except (OSError, HTTPException, ValueError) as error:  # its words could quote the token
            raise OperationalError(
                f"GitHub gave no usable answer ({type(error).__name__}); run the job again"
            ) from None


def main() -> None:
    gate, pull = current(), workflow.pull_request()
    report, footer = gate.markdown.read_text(encoding="utf-8").rstrip(), _footer(gate, pull)
    workflow.add_to_summary(f"{report}\n\n{footer}")
    if pull and workflow.text_input("comment").lower() == "true":
        try:
            _comment(gate, pull, report, footer)
        except OperationalError as error:
            workflow.annotate(
                "warning", "tracepin: No comment was posted", f"{error}. The report is in the job summary."
            )


def _footer(gate: GateInputs, pull: PullRequest | None) -> str:
    job = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    parts = [f"{code(gate.label)} at {pull.head if pull else os.environ['GITHUB_SHA']}", f"[job]({job})"]
    if artifact := os.environ.get("ARTIFACT_URL"):
        parts.append(f"[reports]({artifact})")
    return " · ".join(parts)


def _comment(gate: GateInputs, pull: PullRequest, report: str, footer: str) -> None:
    repository_url = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}".format_map(os.environ)
    thread = Thread(repository_url, pull, workflow.text_input("github-token"))
    marker, author = f"<!-- tracepin {gate.id} -->", workflow.text_input("comment-author")
    earlier = thread.find(marker, author)
    if not earlier and os.environ["VERDICT"] == SKIPPED.verdict:
        return  # worth saying only over a verdict that no longer holds
    if thread.has_moved_on():  # asked last, to leave a newer job the least time to get in between
        workflow.annotate("notice", "tracepin: No comment was posted", "The pull request has a newer commit.")
        return
    body = f"{marker}\n{report}\n\n{footer}"
    if len(body) > MAX_COMMENT_CHARACTERS:
        body = f"{marker}\n{report.splitlines()[0]}\n\nThe rest is too long for a comment; see the job.\n\n{footer}"
    comment = thread.write(body, earlier)
    workflow.set_outputs({"comment-url": comment.html_url})
    if comment.user and not comment.is_by(author):
        remedy = f"Set the input comment-author to {comment.user.login}, or each job will add a comment."
        workflow.annotate("warning", "tracepin: The token posts under another name", remedy)

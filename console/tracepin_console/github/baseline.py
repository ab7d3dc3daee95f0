"""Find the baseline's commit in CI's clone, and whether the change touches what is gated."""

import os
import re
import subprocess
from collections.abc import Sequence

from tracepin import git
from tracepin.errors import OperationalError, UsageError
from tracepin_console.github.workflow import PullRequest

PLAIN_REF = re.compile(r"[^-+\s:~^*][^\s:~^*]*")  # no option, and no refspec that would write to the clone
NO_SUCH_REF = re.compile("couldn't find remote ref|not our ref|unadvertised object|invalid refspec")


def _git(*words: str) -> subprocess.CompletedProcess[str]:
    """Run git, and return even if it fails: unlike the rest of tracepin, this module takes a failure as an answer."""
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    return subprocess.run(["git", *words], capture_output=True, encoding="utf-8", errors="replace", env=env)


def fetch(ref: str, depth: int, pull: PullRequest | None) -> str:
    """Give the commit that a branch, tag or full hash names, and fetch it if need be."""
    if not PLAIN_REF.fullmatch(ref):
        raise UsageError(f"the input baseline-ref is {ref!r}; give a branch, a tag or a full commit hash")
    shallow = _git("rev-parse", "--is-shallow-repository")
    if shallow.returncode:
        raise UsageError("there is no git clone here; run actions/checkout first")
    ref = ref.removeprefix("origin/")
    if pull and ref == pull.base_branch:
        ref = _merged_into(pull) or ref
    if shallow.stdout.strip() == "true":
        return _fetched(ref, f"--depth={depth}")
    for name in (f"refs/remotes/origin/{ref}", ref):
        if not (found := _git("rev-parse", "--verify", f"{name}^{{commit}}")).returncode:
            return found.stdout.strip()
    return _fetched(ref)


def _merged_into(pull: PullRequest) -> str | None:
    """Give the base commit of GitHub's trial merge, if HEAD is one. Later base commits are no part of this change."""
    headers = _git("cat-file", "commit", "HEAD").stdout.partition("\n\n")[0]
    parents: list[str] = re.findall(r"^parent (\w+)$", headers, re.MULTILINE)
    return parents[0] if parents[1:] == [pull.head] else None


def _fetched(ref: str, *options: str) -> str:
    fetched = _git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options, "origin", ref)
    if not fetched.returncode:
        return git.resolve("FETCH_HEAD")
    if NO_SUCH_REF.search(fetched.stderr):
        raise UsageError(f"origin has no {ref}; set baseline-ref to a branch, a tag or a full commit hash")
    said = fetched.stderr.strip().partition("\n")[0]
    raise OperationalError(
        f"cannot fetch {ref} ({said}); if the checkout has persist-credentials: false, give it fetch-depth: 0"
    )


def differs(commit: str, pathspecs: Sequence[str]) -> bool:
    if _git("diff", "--quiet", commit, "--", *pathspecs).returncode:
        return True
    for pathspec in pathspecs:  # a misspelt one would skip every run
        if not _git("ls-files", "--", pathspec).stdout:
            raise UsageError(f"{pathspec} in the input paths matches no file in git; give one pathspec per line")
    return False

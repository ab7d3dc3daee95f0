"""A repository with a pull request, and the shallow clone of its trial merge that a job gets."""

import os
import subprocess
from itertools import count

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def git(folder, *words):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    ended = subprocess.run(["git", *IDENTITY, *words], cwd=folder, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.strip()


class Repository:
    def __init__(self, folder, files):
        self.folder, self._numbers = folder, count()
        folder.mkdir()
        git(folder, "init", "-b", "main")
        self.commit(files)

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        git(self.folder, "add", ".")
        git(self.folder, "commit", "-m", "Change")
        return git(self.folder, "rev-parse", "HEAD")

    def propose(self, files):
        """Gives the job's clone and the pull request's head."""
        git(self.folder, "checkout", "--detach", "main")
        head = self.commit(files)
        git(self.folder, "checkout", "-B", "merge", "main")
        git(self.folder, "merge", "--no-ff", "-m", "Merge", head)
        git(self.folder, "checkout", "main")
        clone = self.folder.with_name(f"clone-{next(self._numbers)}")
        git(self.folder, "clone", "--depth=1", "--branch=merge", self.folder.as_uri(), clone)
        return clone, head

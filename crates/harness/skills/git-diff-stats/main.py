"""Counts what one commit changed, as `git show --numstat` does."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NoReturn


def fail(code: str, message: str) -> NoReturn:
    json.dump({"error": {"code": code, "message": message}}, sys.stdout)
    sys.exit(1)


def git(repository: str, *arguments: str) -> bytes | None:
    """The output, or None if a quiet command found nothing."""
    done = subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=False)
    if done.returncode == 0:
        return done.stdout
    complaint = done.stderr.decode(errors="replace").strip()
    if "not a git repository: " in complaint:
        # A linked work tree or a submodule. In these words, skillcell suggests granting the folder.
        elsewhere = complaint.split("not a git repository: ")[1].split("/worktrees/")[0]
        fail("NOT_A_REPOSITORY", f"No such file or directory: '{elsewhere}'")
    if "not a git repository" in complaint:
        fail("NOT_A_REPOSITORY", f"{repository} is not the top folder of a git repository, which is the one with .git")
    if done.returncode == 1:
        return None
    fail("GIT_FAILED", complaint)


def resolve(repository: str, name: str) -> str:
    # In two steps, because a suffix would become part of a name such as `:/fix typo`.
    for suffix in ("", "^{commit}"):
        found = git(repository, "rev-parse", "--quiet", "--verify", "--end-of-options", name + suffix)
        if found is None or not found.strip().isalnum():
            fail("COMMIT_NOT_FOUND", f"{name} is not a commit in {repository}")
        name = found.decode().strip()
    return name


def changed_files(numstat: bytes) -> Iterator[dict[str, Any]]:
    fields = iter(numstat.decode(errors="backslashreplace").split("\0")[:-1])
    for field in fields:
        added, deleted, path = field.split("\t", 2)
        names = {"path": path} if path else {"renamedFrom": next(fields), "path": next(fields)}
        binary = added == "-"
        yield {
            **names,
            "linesAdded": 0 if binary else int(added),
            "linesDeleted": 0 if binary else int(deleted),
            "binary": binary,
        }


def main() -> None:
    request = json.load(sys.stdin)
    repository = request["repository"]
    commit = resolve(repository, request["commit"])
    options = ["--numstat", "-z", "--format=", "-m", "--first-parent", "--root", "--no-show-signature"]
    files = list(changed_files(git(repository, "show", *options, commit, "--") or b""))
    result = {
        "commit": commit,
        "filesChanged": len(files),
        "linesAdded": sum(file["linesAdded"] for file in files),
        "linesDeleted": sum(file["linesDeleted"] for file in files),
        "files": files,
    }
    json.dump({"result": result}, sys.stdout)


main()

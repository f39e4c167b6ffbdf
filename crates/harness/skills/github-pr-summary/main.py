"""Summarises a pull request."""

from __future__ import annotations

from typing import Any

from api import Failure, GitHub


def login(user: dict[str, Any] | None) -> str:
    """GitHub shows a deleted account as `ghost`."""
    return str(user["login"]) if user else "ghost"


def changed_file(file: dict[str, Any]) -> dict[str, Any]:
    renamed = {"renamedFrom": file["previous_filename"]} if file.get("previous_filename") else {}
    lines = {"linesAdded": file["additions"], "linesDeleted": file["deletions"]}
    return {"path": file["filename"], "status": file["status"], **renamed, **lines}


def commit(entry: dict[str, Any]) -> dict[str, str]:
    author = (entry["commit"]["author"] or {}).get("name", "")
    return {"sha": entry["sha"], "author": author, "subject": entry["commit"]["message"].partition("\n")[0].strip()}


def summary(github: GitHub, path: str) -> dict[str, Any]:
    pull, _ = github.get(path)
    files = [changed_file(file) for file in github.items(f"{path}/files")]
    commits = [commit(entry) for entry in github.items(f"{path}/commits")]
    reviews: dict[str, str] = {}
    # They come oldest first. A later comment leaves a verdict standing.
    for review in github.items(f"{path}/reviews"):
        reviewer, state = login(review["user"]), review["state"]
        if state != "PENDING" and (state != "COMMENTED" or reviewer not in reviews):
            reviews[reviewer] = state
    is_draft = pull["state"] == "open" and pull.get("draft")
    return {
        "title": pull["title"],
        "description": pull["body"] or "",
        "url": pull["html_url"],
        "author": login(pull["user"]),
        "state": "merged" if pull["merged"] else "draft" if is_draft else pull["state"],
        "base": pull["base"]["ref"],
        "head": pull["head"]["ref"],
        "labels": [label["name"] for label in pull["labels"]],
        "linesAdded": pull["additions"],
        "linesDeleted": pull["deletions"],
        "files": files,
        "filesOmitted": max(0, pull["changed_files"] - len(files)),
        "commits": commits,
        "commitsOmitted": max(0, pull["commits"] - len(commits)),
        "reviews": reviews,
    }


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    github = GitHub(request["apiBase"], context.secrets.get("GITHUB_TOKEN"))
    try:
        return summary(github, f"repos/{request['repository']}/pulls/{int(request['number'])}")
    except (LookupError, TypeError, ValueError) as error:
        raise Failure("BAD_RESPONSE", f"the reply is not that of GitHub's API, so check `apiBase`: {error!r}") from None

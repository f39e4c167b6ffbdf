"""Reads one page of a file."""

from __future__ import annotations

import base64
import json
import os
from itertools import islice
from typing import Any

CHUNK = 1 << 20


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def read_bytes(path: str, offset: int, max_bytes: int) -> tuple[str, int | None]:
    with open(path, "rb") as file:
        file.seek(offset)
        # Whole groups of three, so that the pages' base64 can be joined.
        page = file.read(max_bytes // 4 * 3)
        return base64.b64encode(page).decode(), offset + len(page) if file.read(1) else None


def read_text(path: str, encoding: str, line: int, offset: int, max_bytes: int) -> tuple[str, int | None]:
    with open(path, encoding=encoding, newline="") as file:
        if file.read(1) != "\ufeff":
            file.seek(0)
        for _ in islice(file, line - 1):
            pass
        skipped = 0
        while chunk := file.read(min(offset - skipped, CHUNK)):
            skipped += len(chunk)
        page = text = file.read(max_bytes + 1)
    if "\0" in text:
        raise UnicodeError("it has zero bytes")
    while (size := len(json.dumps(page, ensure_ascii=False).encode())) > max_bytes:
        page = page[: len(page) * max_bytes // size]
    if page == text:
        return page, None
    page = page[: page.rfind("\n") + 1] or page
    return page, offset + len(page)


def invoke(request: dict[str, Any]) -> dict[str, Any]:
    path, encoding = request["path"], request["encoding"]
    # JSON Schema counts 2.0 as an integer.
    line, offset, max_bytes = (int(request[name]) for name in ("line", "offset", "maxBytes"))
    if os.path.isdir(path):
        raise Failure("NOT_A_FILE", f"{path} is a folder")
    try:
        if encoding == "base64":
            content, next_offset = read_bytes(path, offset, max_bytes)
        else:
            content, next_offset = read_text(path, encoding, line, offset, max_bytes)
    except UnicodeError as error:
        advice = "Set `encoding` to the file's own, such as windows-1252 or utf-16, or to base64 for a binary file"
        raise Failure("WRONG_ENCODING", f"{path} is not {encoding} text. {advice}") from error
    return {"content": content, "size": os.path.getsize(path), "nextOffset": next_offset}

"""Writes a file. skillcell moves it into place only if the call succeeds, so no temporary file is needed."""

from __future__ import annotations

import base64
import os
from typing import Any

MODES = {"create": "xb", "overwrite": "wb", "append": "ab"}


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def decode(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise Failure("INVALID_BASE64", f"`content` is not base64: {error}") from error


def invoke(request: dict[str, Any]) -> dict[str, Any]:
    path, content = request["path"], request["content"]
    data = decode(content) if request["encoding"] == "base64" else content.encode()
    if os.path.isdir(path) or path.endswith("/"):
        raise Failure("NOT_A_FILE", f"{path} is a folder")
    created = not os.path.exists(path)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    try:
        with open(path, MODES[request["mode"]]) as file:
            file.write(data)
    except FileExistsError as error:
        raise Failure("FILE_EXISTS", f"{path} exists. Set `mode` to overwrite or append") from error
    return {"bytesWritten": len(data), "size": os.path.getsize(path), "created": created}

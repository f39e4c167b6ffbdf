"""Reads GitHub's REST API, with its redirects, pages and rate limits."""

from __future__ import annotations

import http.client
import json
import math
import re
import ssl
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

MAX_REPLY_BYTES = 32 << 20
MAX_REQUESTS = 100
# The seconds that one call may spend waiting for rate limits.
PATIENCE = 10


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False, details: object = None) -> None:
        super().__init__(message)
        self.code, self.retryable, self.details = code, retryable, details


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def rate_limit_wait(response: http.client.HTTPResponse, message: str) -> int | None:
    """The seconds that GitHub asks for, or None if this is no rate limit."""
    if response.status not in (403, 429):
        return None
    waits = []
    if retry_after := response.getheader("retry-after"):
        waits.append(int(retry_after))
    if response.getheader("x-ratelimit-remaining") == "0":
        waits.append(math.ceil(int(response.headers["x-ratelimit-reset"]) - time.time()))
    if waits:
        return max(1, *waits)
    return 60 if response.status == 429 or "rate limit" in message.lower() else None


def message_in(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, LookupError, TypeError):
        return content[:200].decode(errors="replace")


def failure(status: int, message: str) -> Failure:
    message = f"GitHub answered {status}: {message}"
    if status == 404:
        return Failure("NOT_FOUND", f"{message} (a private repository needs the secret GITHUB_TOKEN)")
    if status in (401, 403):
        return Failure("AUTH_FAILED", message)
    return Failure("SERVER_ERROR", message, retryable=True) if status >= 500 else Failure("REQUEST_REFUSED", message)


class GitHub:
    def __init__(self, base: str, token: str | None) -> None:
        self.base, self.requests, self.waited = base.rstrip("/") + "/", 0, 0
        self.headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "skillcell-github-pr-summary",
            **({"Authorization": f"Bearer {token}"} if token else {}),
        }
        try:
            scheme, host, port = origin(base)
        except ValueError as error:
            raise Failure("INVALID_URL", f"`apiBase` is malformed: {error}") from None
        self.connection = (http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection)(host, port)

    def exchange(self, url: str) -> tuple[http.client.HTTPResponse, bytes]:
        parts = urlsplit(url)
        if origin(url) != origin(self.base):
            raise Failure("BAD_RESPONSE", f"the reply points away from `apiBase`, to {url}")
        self.requests += 1
        if self.requests > MAX_REQUESTS:
            raise Failure("RESPONSE_TOO_LARGE", f"the pull request takes more than {MAX_REQUESTS} requests")
        try:
            self.connection.request("GET", parts._replace(scheme="", netloc="").geturl(), headers=self.headers)
            response = self.connection.getresponse()
            content = response.read(MAX_REPLY_BYTES + 1)
            if len(content) > MAX_REPLY_BYTES:
                raise Failure("RESPONSE_TOO_LARGE", f"{url} is over {MAX_REPLY_BYTES >> 20} MiB")
            # This fails if the reply was cut short.
            response.read()
        except ssl.SSLCertVerificationError as error:
            raise Failure("TLS_FAILED", f"{self.base} is not trusted: {error}") from None
        except (OSError, http.client.HTTPException) as error:
            # The message names the host, so that skillcell can tell if it was one that it refused.
            raise Failure("CONNECTION_FAILED", f"no reply from {self.base}: {error}", retryable=True) from None
        return response, content

    def get(self, path: str) -> tuple[Any, str | None]:
        """The reply, and the URL of the next page."""
        url = urljoin(self.base, path)
        while True:
            response, content = self.exchange(url)
            if response.status == 200:
                following = re.search(r'<([^>]*)>;\s*rel="next"', response.getheader("link", ""))
                return json.loads(content), following[1] if following else None
            if response.status in (301, 302, 307, 308):
                url = urljoin(url, response.headers["location"])
                continue
            message = message_in(content)
            wait = rate_limit_wait(response, message)
            if wait is None:
                raise failure(response.status, message)
            self.waited += wait
            if self.waited > PATIENCE:
                details = {"retryAfterSeconds": wait}
                raise Failure("RATE_LIMIT_EXCEEDED", f"try again in {wait} s: {message}", True, details)
            # The server may drop a connection that is idle.
            self.connection.close()
            time.sleep(wait)

    def items(self, path: str) -> Iterator[Any]:
        following: str | None = f"{path}?per_page=100"
        while following:
            page, following = self.get(following)
            yield from page

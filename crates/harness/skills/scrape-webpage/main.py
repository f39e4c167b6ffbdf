"""Fetches a page, and gives its title and text."""

from __future__ import annotations

from typing import Any
from urllib.parse import urljoin

import urllib3
from readable import text_of, title_of
from selectolax.lexbor import LexborHTMLParser, SelectolaxError
from urllib3.exceptions import DecodeError, HTTPError
from w3lib.encoding import html_to_unicode

MAX_BYTES = 8 << 20
MAX_REDIRECTS = 10
KINDS = ("text/html", "application/xhtml+xml", "text/plain", "text/markdown")
HEADERS = {"User-Agent": "skillcell-scrape-webpage", "Accept": ", ".join(KINDS), "Accept-Encoding": "gzip, deflate"}
# skillcell has the time limit.
POOL = urllib3.PoolManager(headers=HEADERS, retries=False, timeout=None)


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code, self.retryable = code, retryable


def read_page(url: str, response: urllib3.BaseHTTPResponse) -> tuple[str, str]:
    if response.status >= 300:
        may_pass = response.status in (408, 429, 500, 502, 503, 504)
        raise Failure("HTTP_ERROR", f"{url} answered {response.status} {response.reason}", retryable=may_pass)
    content_type = response.headers.get("Content-Type", "text/html")
    kind = content_type.partition(";")[0].strip().lower()
    if kind not in KINDS:
        raise Failure("NOT_A_PAGE", f"{url} is {kind}, not HTML or plain text")
    # Only this much is ever decompressed.
    content = response.read(MAX_BYTES)
    if response.read(1):
        raise Failure("RESPONSE_TOO_LARGE", f"{url} is over {MAX_BYTES >> 20} MiB")
    return kind, html_to_unicode(content_type, content)[1]


def fetch(url: str) -> tuple[str, str, str]:
    """The last URL, the media type and the source."""
    try:
        for _ in range(MAX_REDIRECTS + 1):
            with POOL.request("GET", url, redirect=False, preload_content=False) as response:
                location = response.get_redirect_location()
                if not location:
                    return url, *read_page(url, response)
            # A header is read as Latin-1, and servers write UTF-8.
            url = urljoin(url, location.encode("latin-1").decode(errors="replace"))
    except ValueError as error:
        raise Failure("INVALID_URL", str(error)) from None
    except DecodeError as error:
        raise Failure("BAD_RESPONSE", f"{url} cannot be decompressed: {error}") from None
    except HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Failure("TLS_FAILED", f"{url} is not trusted: {error}") from None
        # The message names the host, so that skillcell can tell if it was one that it refused.
        raise Failure("CONNECTION_FAILED", f"cannot fetch {url}: {error}", retryable=True) from None
    raise Failure("TOO_MANY_REDIRECTS", f"more than {MAX_REDIRECTS} redirects")


def invoke(request: dict[str, Any]) -> dict[str, str]:
    url, kind, source = fetch(request["url"])
    if "html" not in kind and "selector" not in request:
        return {"url": url, "title": "", "text": source}
    page, selector = LexborHTMLParser(source), request.get("selector", "html")
    try:
        parts = page.css(selector)
    except SelectolaxError:
        raise Failure("INVALID_SELECTOR", f"{selector!r} is not a CSS selector") from None
    if not parts:
        raise Failure("NO_MATCH", f"nothing on the page matches {selector!r}")
    return {"url": url, "title": title_of(page), "text": text_of(page, parts)}

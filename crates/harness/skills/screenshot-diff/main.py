"""Takes a screenshot of two pages, and compares them."""

from __future__ import annotations

import io
import os
import socket
import tempfile
from typing import Any
from urllib.parse import urlsplit

from compare import compare
from PIL import Image
from playwright.sync_api import Browser, Error, Request, sync_playwright

MAX_PIXELS = 25_000_000
MAX_LISTED = 100
STEP_TIMEOUT_MS = 15_000
PAGE_SIZE = """[document.documentElement, document.body ?? document.documentElement]
    .flatMap(part => [part.scrollWidth, part.scrollHeight])"""


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code, self.retryable = code, retryable


def check_reachable(url: str) -> None:
    """Fails before a browser has been started. The message names the host, so skillcell can tell if it refused it."""
    try:
        parts = urlsplit(url)
        socket.create_connection((parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))).close()
    except ValueError as error:
        raise Failure("INVALID_URL", f"{url} is malformed: {error}") from None
    except OSError as error:
        raise Failure("CONNECTION_FAILED", f"cannot reach {url}: {error}", retryable=True) from None


def screenshot(browser: Browser, url: str, request: dict[str, Any], failed: list[Request]) -> Image.Image:
    # Each page has its own cookies and cache.
    page = browser.new_page(viewport={"width": int(request["width"]), "height": int(request["height"])})
    page.set_default_timeout(STEP_TIMEOUT_MS)
    page.on("requestfailed", lambda lost: failed.append(lost))
    page.on("response", lambda response: failed.append(response.request) if response.status >= 400 else None)
    # The first request is the page's.
    sent: list[Request] = []
    page.once("request", lambda first: sent.append(first))
    try:
        response = page.goto(url)
        if response and not response.ok:
            may_pass = response.status in (408, 429, 500, 502, 503, 504)
            raise Failure("HTTP_ERROR", f"{response.url} answered {response.status}", retryable=may_pass)
        page.wait_for_timeout(request["waitMs"])
        if request["fullPage"]:
            sizes = page.evaluate(PAGE_SIZE)
            check_size(max(sizes[0::2]), max(sizes[1::2]))
        png = page.screenshot(full_page=request["fullPage"], animations="disabled")
    except Error as error:
        cause = error.message.splitlines()[0].partition(" at http")[0]
        may_pass = any(sign in cause for sign in ("ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "Timeout"))
        where = last_url(sent[0]) if sent else url
        raise Failure("PAGE_FAILED", f"cannot show {where}: {cause}", retryable=may_pass) from None
    page.close()
    return Image.open(io.BytesIO(png))


def last_url(request: Request) -> str:
    return last_url(request.redirected_to) if request.redirected_to else request.url


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Failure("PAGE_TOO_LARGE", f"{width} by {height} is over {MAX_PIXELS:,} pixels: leave out `fullPage`")


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    path = request.get("output", os.path.join(tempfile.gettempdir(), "difference.png"))
    if os.path.exists(path) and not request["overwrite"]:
        raise Failure("FILE_EXISTS", f"{path} exists. Set `overwrite` to replace it")
    urls = request["before"], request["after"]
    for url in urls:
        check_reachable(url)
    failed: list[Request] = []
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch()
        except Error as error:
            context.logger.error(error.message)
            raise Failure("DEPENDENCY_MISSING", "Chromium did not start: install it, as `chromium` on PATH") from None
        before, after = (screenshot(browser, url, request, failed) for url in urls)
    check_size(max(before.width, after.width), max(before.height, after.height))
    difference = compare(before, after, request["tolerance"])
    try:
        difference.image.save(path, "PNG")
    except OSError as error:
        raise Failure("WRITE_FAILED", str(error)) from None
    return {
        "ssim": difference.ssim,
        "changedPixels": difference.changed_pixels,
        "width": difference.image.width,
        "height": difference.image.height,
        "regions": difference.regions[:MAX_LISTED],
        "regionCount": len(difference.regions),
        "image": path,
        "failedRequests": sorted({lost.url for lost in failed})[:MAX_LISTED],
    }

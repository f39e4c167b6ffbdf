"""Sends one HTTP request."""

from __future__ import annotations

import base64
import contextlib
import json
from decimal import Decimal
from email.message import Message
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

import urllib3
from urllib3.exceptions import DecodeError, HTTPError, LocationValueError, NewConnectionError

MAX_REDIRECTS = 10
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# With another `Host`, a shared front end would pass the request, and its secret, to a site that was never granted.
RESERVED_HEADERS = {"Host", "Content-Length", "Transfer-Encoding"}
# skillcell has the time limit.
POOL = urllib3.PoolManager(retries=False, timeout=None)


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code, self.retryable = code, retryable


def with_query(url: str, query: dict[str, Any]) -> str:
    pairs = [
        (name, item if isinstance(item, str) else json.dumps(item))
        for name, value in query.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    parts = urlsplit(url)
    return parts._replace(query="&".join(filter(None, [parts.query, urlencode(pairs)]))).geturl()


def credential(auth: dict[str, str], secrets: dict[str, str]) -> str:
    name = auth["secret"]
    if name not in secrets:
        raise Failure("SECRET_NOT_GRANTED", f"run `skillcell grant http-client --allow-secret {name}=HOST` first")
    if "user" in auth:
        return "Basic " + base64.b64encode(f"{auth['user']}:{secrets[name]}".encode()).decode()
    return auth.get("prefix", "Bearer " if auth["header"].lower() == "authorization" else "") + secrets[name]


def exchange(method: str, url: str, headers: dict[str, str], body: bytes | None, limit: int) -> tuple[Any, bytes]:
    parts = urllib3.util.parse_url(url)
    if parts.auth:
        raise Failure("INVALID_URL", "a login in the URL is not sent: use `auth`")
    sent = urllib3.HTTPHeaderDict({"User-Agent": "skillcell-http-client", "Accept-Encoding": "gzip, deflate"})
    sent.update(headers)
    try:
        with POOL.request(method, url, headers=sent, body=body, redirect=False, preload_content=False) as response:
            # Only this much is ever decompressed.
            content = response.read(limit)
            if response.read(1):
                raise Failure("RESPONSE_TOO_LARGE", f"the {response.status} reply is over `maxBytes`, {limit}")
            return response, content
    except LocationValueError as error:
        raise Failure("INVALID_URL", str(error)) from None
    except DecodeError as error:
        raise Failure("BAD_RESPONSE", f"the reply cannot be decompressed: {error}") from None
    except HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Failure("TLS_FAILED", f"{parts.netloc} is not trusted: {error}") from None
        # The message names the host, so that skillcell can tell if it was one that it refused.
        if method in SAFE_METHODS or isinstance(error, NewConnectionError):
            raise Failure("CONNECTION_FAILED", f"no reply from {parts.netloc}: {error}", retryable=True) from None
        raise Failure("OUTCOME_UNKNOWN", f"{parts.netloc} may have acted on the {method}: {error}") from None


def decoded(content: bytes, content_type: str) -> dict[str, Any]:
    kind = Message()
    kind["Content-Type"] = content_type
    if kind.get_content_type().endswith(("/json", "+json")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(content, parse_float=Decimal)
            # Python also reads NaN and half a surrogate pair, which no result can hold.
            json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode()
            return {"json": value}
    try:
        return {"text": content.decode(kind.get_content_charset("utf-8"))}
    except (ValueError, LookupError):
        return {"base64": base64.b64encode(content).decode()}


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    method, headers = request["method"], {name.title(): value for name, value in request.get("headers", {}).items()}
    body = request["body"].encode() if "body" in request else None
    if "jsonBody" in request:
        body = json.dumps(request["jsonBody"]).encode()
        headers.setdefault("Content-Type", "application/json")
    if "auth" in request:
        headers[request["auth"]["header"].title()] = credential(request["auth"], context.secrets)
    if reserved := RESERVED_HEADERS & headers.keys():
        raise Failure("RESERVED_HEADER", f"leave out the header {min(reserved)}: it follows from the URL or the body")
    try:
        url = with_query(request["url"], request.get("query", {}))
        for _ in range(MAX_REDIRECTS + 1):
            response, content = exchange(method, url, headers, body, int(request["maxBytes"]))
            location = response.get_redirect_location()
            if not location or method not in ("GET", "HEAD"):
                received = {name.lower(): value for name, value in response.headers.itermerged()}
                result = {"status": response.status, "url": url, "headers": received}
                return {**result, **decoded(content, received.get("content-type", ""))}
            # A header is read as Latin-1, and servers write UTF-8.
            previous, url = url, urljoin(url, location.encode("latin-1").decode(errors="replace"))
            if urlsplit(url)[:2] != urlsplit(previous)[:2]:
                headers, body = {}, None
    except ValueError as error:
        raise Failure("INVALID_URL", str(error)) from None
    raise Failure("TOO_MANY_REDIRECTS", f"more than {MAX_REDIRECTS} redirects")

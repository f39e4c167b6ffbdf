"""Asks for one chat completion."""

from __future__ import annotations

import http.client
import json
import ssl
from typing import Any
from urllib.parse import urlsplit

MAX_INPUT_CHARACTERS = 1_000_000
MAX_REPLY_BYTES = 4 << 20


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False, details: object = None) -> None:
        super().__init__(message)
        self.code, self.retryable, self.details = code, retryable, details


def post(url: str, key: str | None, body: dict[str, Any]) -> tuple[http.client.HTTPResponse, bytes]:
    """Follows no redirect, so the key and the prompt go nowhere else."""
    headers = {"Content-Type": "application/json", "User-Agent": "skillcell-llm-proxy"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    try:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(parts.hostname or "", parts.port or kind.default_port)
        connection.connect()
    except ssl.SSLCertVerificationError as error:
        raise Failure("TLS_FAILED", f"{url} is not trusted: {error}") from None
    except ValueError as error:
        raise Failure("INVALID_URL", f"`baseUrl` is malformed: {error}") from None
    except OSError as error:
        # The message names the host, so that skillcell can tell if it was one that it refused.
        raise Failure("CONNECTION_FAILED", f"cannot reach {url}: {error}", retryable=True) from None
    try:
        connection.request("POST", parts.path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        content = response.read(MAX_REPLY_BYTES + 1)
    except (OSError, http.client.HTTPException) as error:
        raise Failure("OUTCOME_UNKNOWN", f"no reply from {url}, which may have used tokens: {error}") from None
    finally:
        connection.close()
    if len(content) > MAX_REPLY_BYTES:
        raise Failure("RESPONSE_TOO_LARGE", f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
    return response, content


def error_in(content: bytes) -> dict[str, Any]:
    """OpenAI's error object. The words of any other reply become its message."""
    try:
        return {**json.loads(content)["error"]}
    except (ValueError, LookupError, TypeError):
        return {"message": content[:500].decode(errors="replace")}


def failure(response: http.client.HTTPResponse, error: dict[str, Any]) -> Failure:
    status, wait = response.status, response.getheader("Retry-After", "")
    message = f"the server answered {status}: {error.get('message') or response.reason}"
    details = {"status": status, **({"retryAfterSeconds": int(wait)} if wait.isdecimal() else {})}
    if status in (401, 403):
        return Failure("AUTH_FAILED", f"{message} (the key is the secret LLM_API_KEY, if granted)", details=details)
    if status == 402 or "insufficient_quota" in (error.get("code"), error.get("type")):
        return Failure("QUOTA_EXCEEDED", message, details=details)
    # Only these two say that the model did not run.
    if status in (429, 503):
        return Failure("RATE_LIMIT_EXCEEDED" if status == 429 else "SERVICE_UNAVAILABLE", message, True, details)
    return Failure("SERVER_ERROR" if status >= 500 else "REQUEST_REFUSED", message, details=details)


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    system = [{"role": "system", "content": request["system"]}] if "system" in request else []
    messages = [*system, *request.get("messages", []), {"role": "user", "content": request["prompt"]}]
    length = sum(len(message["content"]) for message in messages)
    if length > MAX_INPUT_CHARACTERS:
        raise Failure("INPUT_TOO_LARGE", f"the messages have {length:,} characters, over {MAX_INPUT_CHARACTERS:,}")
    body: dict[str, Any] = {name: request[name] for name in ("model", "temperature") if name in request}
    url, key = request["baseUrl"].rstrip("/") + "/chat/completions", context.secrets.get("LLM_API_KEY")

    # Some servers silently ignore the newer name, whereas models that need it refuse the older.
    for limit in ("max_tokens", "max_completion_tokens"):
        response, content = post(url, key, {**body, "messages": messages, limit: int(request["maxTokens"])})
        error = {} if response.status == 200 else error_in(content)
        if (error.get("code"), error.get("param")) != ("unsupported_parameter", "max_tokens"):
            break
    if response.status != 200:
        raise failure(response, error)

    try:
        reply = json.loads(content)
        result: dict[str, Any] = {"model": reply.get("model") or request["model"]}
        if usage := reply.get("usage"):
            result["usage"] = {"inputTokens": usage["prompt_tokens"], "outputTokens": usage["completion_tokens"]}
            context.cost_used = sum(result["usage"].values())
        choice = reply["choices"][0]
        if refusal := choice["message"].get("refusal"):
            result["refusal"] = refusal
        text, reason = choice["message"].get("content") or "", choice.get("finish_reason") or "unknown"
        # Some reasoning models answer in parts.
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part["type"] == "text")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failure("BAD_RESPONSE", f"the reply is no chat completion: {error_in(content).get('message')}") from None
    return {"text": text, "finishReason": reason, **result}

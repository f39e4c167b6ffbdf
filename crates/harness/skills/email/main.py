"""Hands a message to an SMTP server, at most once."""

from __future__ import annotations

import contextlib
import smtplib
import ssl
from typing import Any

from compose import address_of, compose

MAX_ATTACHED = 25 << 20
# By name, since every granted host has a loopback address inside the cell.
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# What a client with no name of its own greets with.
OWN_NAME = "[127.0.0.1]"


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False, details: object = None) -> None:
        super().__init__(message)
        self.code, self.retryable, self.details = code, retryable, details


def read_attachments(paths: list[str]) -> list[tuple[str, bytes]]:
    attachments, room = [], MAX_ATTACHED
    for path in paths:
        try:
            with open(path, "rb") as file:
                content = file.read(room + 1)
        except OSError as error:
            raise Failure("ATTACHMENT_UNREADABLE", str(error)) from None
        room -= len(content)
        if room < 0:
            raise Failure("ATTACHMENTS_TOO_LARGE", f"with {path}, the attachments are over {MAX_ATTACHED >> 20} MiB")
        attachments.append((path, content))
    return attachments


def is_temporary(status: int) -> bool:
    return 400 <= status < 500


def words(reply: bytes | str) -> str:
    return reply if isinstance(reply, str) else reply.decode(errors="replace")


def refusal(code: str, error: smtplib.SMTPResponseException) -> Failure:
    message = f"the server answered {error.smtp_code} {words(error.smtp_error)}"
    return Failure(code, message, retryable=is_temporary(error.smtp_code))


def connect(request: dict[str, Any], password: str | None) -> smtplib.SMTP:
    host, port, username = request["host"], int(request["port"]), request.get("username")
    security = request.get("security", "tls" if port == 465 else "starttls")
    if username and security == "none" and host.lower() not in LOOPBACK:
        raise Failure("TLS_REQUIRED", "a password goes in plain text only to localhost: leave out `security`")
    if username and not password:
        raise Failure("SECRET_NOT_GRANTED", "run `skillcell grant email --allow-secret SMTP_PASSWORD` first")
    if username and password and not password.isascii():
        raise Failure("AUTH_FAILED", "SMTP_PASSWORD must be ASCII")
    try:
        if security == "tls":
            server: smtplib.SMTP = smtplib.SMTP_SSL(host, port, OWN_NAME, context=ssl.create_default_context())
        else:
            server = smtplib.SMTP(host, port, OWN_NAME)
        server.ehlo_or_helo_if_needed()
        if security == "starttls":
            if not server.has_extn("starttls"):
                raise Failure("TLS_REQUIRED", "the server offers no STARTTLS, and `security` is not `none`")
            server.starttls(context=ssl.create_default_context())
            server.ehlo_or_helo_if_needed()
        if username and password:
            server.login(username, password)
        return server
    except smtplib.SMTPAuthenticationError as error:
        raise refusal("AUTH_FAILED", error) from None
    except smtplib.SMTPResponseException as error:
        raise refusal("SERVER_REFUSED", error) from None
    except UnicodeError:
        raise Failure("INVALID_HOST", f"{host} is not a host's name") from None
    except OSError as error:
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            raise Failure("TLS_FAILED", f"no trusted TLS with {host}:{port}: {error}") from None
        if type(error) in (smtplib.SMTPException, smtplib.SMTPNotSupportedError):
            raise Failure("AUTH_FAILED", str(error)) from None
        # The message names the host, so that skillcell can tell if it was one that it refused.
        raise Failure("CONNECTION_FAILED", f"cannot reach {host}:{port}: {error}", retryable=True) from None


def listed(refused: dict[str, tuple[int, bytes]]) -> list[dict[str, Any]]:
    return [{"address": to, "status": status, "reason": words(reason)} for to, (status, reason) in refused.items()]


def send(server: smtplib.SMTP, sender: str, recipients: list[str], message: bytes) -> dict[str, tuple[int, bytes]]:
    """The recipients that were refused. A failure is retryable only if the server said that it took nothing."""
    try:
        return server.sendmail(sender, recipients, message)
    except smtplib.SMTPRecipientsRefused as error:
        refused = listed(error.recipients)
        summary = "nothing was sent: {address} got {status} {reason}".format(**refused[-1])
        may_pass = any(is_temporary(each["status"]) for each in refused)
        raise Failure("RECIPIENTS_REFUSED", summary, retryable=may_pass, details=refused) from None
    except OSError as error:
        if isinstance(error, (smtplib.SMTPSenderRefused, smtplib.SMTPDataError)) and error.smtp_code >= 400:
            raise refusal("SERVER_REFUSED", error) from None
        raise Failure("DELIVERY_UNKNOWN", f"the message may have been sent: {error}") from None
    finally:
        # The outcome is settled, so it neither waits for the answer nor minds a failure.
        with contextlib.suppress(OSError):
            server.putcmd("quit")
        server.close()


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    mailboxes = [mailbox for field in ("to", "cc", "bcc") for mailbox in request.get(field, [])]
    recipients = list(dict.fromkeys(map(address_of, mailboxes)))
    if not recipients:
        raise Failure("NO_RECIPIENTS", "give an address in `to`, `cc` or `bcc`")
    message = compose(request, read_attachments(request.get("attachments", [])))
    result: dict[str, Any] = {"messageId": message["Message-ID"], "accepted": [], "refused": []}
    if request["preview"]:
        return {**result, "headers": dict(message.items())}
    # The headers are folded already.
    content = message.as_bytes(policy=message.policy.clone(linesep="\r\n", max_line_length=None))
    server = connect(request, context.secrets.get("SMTP_PASSWORD"))
    refused = send(server, address_of(request["from"]), recipients, content)
    return {**result, "accepted": [to for to in recipients if to not in refused], "refused": listed(refused)}

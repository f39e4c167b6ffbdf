"""Builds a message in which the caller's text stays text.

`EmailMessage` would decode a subject or name such as `=?utf-8?q?=0A?=`, and some versions then write that line break.
The `email.mime` classes decode nothing.
"""

from __future__ import annotations

import mimetypes
import os
import re
from email.encoders import encode_base64
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, make_msgid, unquote
from typing import Any


def is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "=?" not in text


def encoded(text: str, header: str) -> str:
    return text if is_plain(text) else Header(text, "utf-8", header_name=header).encode()


def address_of(mailbox: str) -> str:
    return mailbox.rpartition("<")[2].rstrip(">")


def spelled(mailbox: str, header: str) -> str:
    name, address = mailbox.rpartition("<")[0].strip(), address_of(mailbox)
    if re.fullmatch(r'"([^"\\]|\\.)*"', name):
        name = unquote(name)
    return formataddr((name, address)) if is_plain(name) else f"{encoded(name, header)} <{address}>"


def body(text: str, kind: str) -> Message:
    return MIMEText(re.sub("\r?\n", "\r\n", text), kind, "utf-8")


def attachment(path: str, content: bytes) -> Message:
    name = os.path.basename(path)
    kind, compression = mimetypes.guess_type(f"/{name}")
    # A message or a multipart may not be base64, which is what keeps a file's bytes.
    if not kind or compression or kind.startswith(("message/", "multipart/")):
        kind = "application/octet-stream"
    part = MIMEBase(*kind.split("/"))
    part.set_payload(content)
    encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=name if is_plain(name) else ("utf-8", "", name))
    return part


def compose(request: dict[str, Any], attachments: list[tuple[str, bytes]]) -> Message:
    message = body(request["text"], "plain")
    if "html" in request:
        message = MIMEMultipart("alternative", None, [message, body(request["html"], "html")])
    if attachments:
        message = MIMEMultipart("mixed", None, [message, *(attachment(*each) for each in attachments)])
    reply_to = [request["replyTo"]] if "replyTo" in request else []
    people = {"From": [request["from"]], "To": request.get("to"), "Cc": request.get("cc"), "Reply-To": reply_to}
    for header, mailboxes in people.items():
        if mailboxes:
            message[header] = ",\n ".join(spelled(mailbox, header) for mailbox in mailboxes)
    message["Subject"] = encoded(request["subject"], "Subject")
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=address_of(request["from"]).partition("@")[2])
    return message

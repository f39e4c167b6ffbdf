import email.headerregistry
import email.utils
import json
import sys


def one_line(header: str) -> str:
    """Decodes words such as `=?utf-8?q?Zo=C3=AB?=`. A line break would start another header in the reply."""
    return " ".join(email.headerregistry.HeaderRegistry()("Subject", header).split())


message = email.message_from_string(json.load(sys.stdin)["text"])
name, address = email.utils.parseaddr(message.get("From", ""))
if "@" not in address:
    print(json.dumps({"error": {"code": "NO_SENDER", "message": "the ticket has no `From:` line with an address"}}))
    sys.exit()
print(json.dumps({"subject": one_line(message.get("Subject", "")), "user": {"name": one_line(name), "email": address}}))

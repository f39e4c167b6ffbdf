import email.utils
import json
import sys

message = email.message_from_string(json.load(sys.stdin)["text"])
name, address = email.utils.parseaddr(message.get("From", ""))
if "@" not in address:
    print(json.dumps({"error": {"code": "NO_SENDER", "message": "the ticket has no `From:` line with an address"}}))
    sys.exit()
print(json.dumps({"subject": message.get("Subject", ""), "user": {"name": name, "email": address}}))

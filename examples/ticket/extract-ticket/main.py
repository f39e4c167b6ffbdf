import email.utils
import json
import sys

message = email.message_from_string(json.load(sys.stdin)["text"])
name, address = email.utils.parseaddr(message.get("From", ""))
print(json.dumps({"subject": message.get("Subject", ""), "user": {"name": name, "email": address}}))

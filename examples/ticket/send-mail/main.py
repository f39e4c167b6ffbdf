import json
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

try:
    with urlopen("http://localhost:8102/send", json.dumps(json.load(sys.stdin)).encode()) as response:
        print(json.dumps({"id": json.load(response)["id"]}))
except HTTPError as error:
    # Not retryable: the mail may have gone out.
    print(json.dumps({"error": {"code": "SEND_FAILED", "message": str(error)}}))

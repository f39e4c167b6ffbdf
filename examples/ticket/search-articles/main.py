import json
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

try:
    with urlopen("http://localhost:8101/articles?" + urlencode({"q": json.load(sys.stdin)["query"]})) as response:
        print(json.dumps({"urls": [article["url"] for article in json.load(response)]}))
except HTTPError as error:
    print(json.dumps({"error": {"code": "SEARCH_FAILED", "message": str(error), "retryable": error.code >= 500}}))

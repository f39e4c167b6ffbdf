import json
import sys
from urllib.parse import urlencode
from urllib.request import urlopen

with urlopen("http://localhost:8101/articles?" + urlencode({"q": json.load(sys.stdin)["query"]})) as response:
    print(json.dumps({"urls": [article["url"] for article in json.load(response)]}))

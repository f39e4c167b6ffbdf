import json
import sys
from urllib.request import urlopen

with urlopen("http://localhost:8102/send", json.dumps(json.load(sys.stdin)).encode()) as response:
    print(json.dumps({"id": json.load(response)["id"]}))

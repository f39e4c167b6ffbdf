import json
import sys

request = json.load(sys.stdin)
print(json.dumps({"body": "\n".join([f"Hello {request['name']},", "", "These may help:", *request["articles"]])}))

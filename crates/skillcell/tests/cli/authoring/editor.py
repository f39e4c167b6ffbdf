"""Attaches as an editor does, stops on a file's third line, prints `answer` there, and makes it 42."""

import itertools
import json
import socket
import sys
import urllib.request

protocol, port, file = sys.argv[1], int(sys.argv[2]), sys.argv[3]
socket.setdefaulttimeout(80)
numbers, received = itertools.count(1), []


def expect(receive, **members):
    while not (found := [message for message in received if members.items() <= message.items()]):
        received.append(receive())
    received.remove(found[0])
    return found[0]


def node():
    [target] = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/json/list"))
    stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")
    upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
    stream.write(f"GET /{target['id']} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{upgrade}{'A' * 22}==\r\n\r\n".encode())
    stream.flush()
    while stream.readline().strip():
        pass

    def receive():
        length = stream.read(2)[1]
        length = int.from_bytes(stream.read({126: 2, 127: 8}[length]), "big") if length > 125 else length
        return json.loads(stream.read(length))

    def ask(method, **params):
        number = next(numbers)
        body = json.dumps({"id": number, "method": method, "params": params}).ljust(126).encode()
        stream.write(b"\x81\xfe" + len(body).to_bytes(2, "big") + bytes(4) + body)
        stream.flush()
        return expect(receive, id=number)["result"]

    ask("Debugger.enable")
    ask("Debugger.setBreakpointByUrl", url=f"file://{file}", lineNumber=2)
    ask("Runtime.runIfWaitingForDebugger")
    frame = expect(receive, method="Debugger.paused")["params"]["callFrames"][0]["callFrameId"]
    print(ask("Debugger.evaluateOnCallFrame", callFrameId=frame, expression="answer++")["result"]["value"])
    ask("Debugger.resume")


def python():
    stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")

    def receive():
        length = int(stream.readline().split(b":")[1])
        return json.loads(stream.read(length + 2))

    def send(command, **arguments):
        number = next(numbers)
        body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
        stream.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        stream.flush()
        return number

    def ask(command, **arguments):
        return expect(receive, request_seq=send(command, **arguments)).get("body")

    ask("initialize", adapterID="debugpy", linesStartAt1=True, pathFormat="path")
    send("attach", connect={"host": "127.0.0.1", "port": port})
    expect(receive, event="initialized")
    ask("setBreakpoints", source={"path": file}, breakpoints=[{"line": 3}])
    ask("configurationDone")
    thread = expect(receive, event="stopped")["body"]["threadId"]
    frame = ask("stackTrace", threadId=thread)["stackFrames"][0]["id"]
    print(ask("evaluate", frameId=frame, expression="answer")["result"])
    ask("setExpression", frameId=frame, expression="answer", value="42")
    send("continue", threadId=thread)
    stream.read()


{"node": node, "python": python}[protocol]()

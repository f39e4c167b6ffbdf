"""A temporary home with a few skills, and the programs that a test starts in it."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAM = os.environ["SKILLCELL_UNDER_TEST"]
TOKEN = "the-owners-token"
MARKUP = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>"

REPORT = """import json, os, sys
given = json.load(sys.stdin)
if given.get("text") == "fail":
    sys.exit("private words")
if given.get("text") == "pry":
    open("canary")
print(json.dumps({"given": given, "tokens": 7, "parent": os.environ.get("TRACEPARENT")}))
"""
FIELDS = {
    "text": {"type": "string", "description": MARKUP},
    "count": {"type": "integer"},
    "style": {"enum": ["plain", MARKUP]},
    "tags": {"type": "array"},
}
STEP = {"name": "first", "skill": "relay", "input": {"text": "private words"}, "output": "made"}
SKILLS: dict[str, tuple[dict[str, Any], str]] = {
    "report": (
        {
            "description": f"Write a report. {MARKUP}",
            "inputSchema": {"type": "object", "properties": FIELDS, "required": ["text"]},
            "costEstimate": 0.25,
            "metrics": {"tokens": "counter", "given.count": "gauge"},
        },
        REPORT,
    ),
    "send-mail": ({"description": "Send a message.", "sandbox": {"allowedNetwork": ["mail.example.com"]}}, REPORT),
    "relay": (
        {"protocol": "handler", "calls": ["report"]},
        "def invoke(given, context): return context.call('report', given)",
    ),
    "flow": ({"steps": [STEP], "result": {"made": "{{ .made }}"}}, ""),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(holds: Callable[[], Any]) -> Any:
    """Tries until `holds` neither fails nor returns something false."""
    deadline = time.monotonic() + 90
    while True:
        try:
            found = holds()
            assert found
            return found
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def fetch(url: str, body: object = None, headers: dict[str, str] | None = None) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    own = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, data, own | (headers or {}))
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return response.read()
    except urllib.error.HTTPError as refusal:
        return refusal.read()


class World(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "SKILLCELL_TOKEN": TOKEN}
        self.environment |= {"HOME": str(self.root / "home"), "SKILLCELL_HOME": str(self.root / "state")}
        for name in ("home/file", "work/canary"):
            self.write(name, "")
        for name, (keys, code) in SKILLS.items():
            manifest = {"name": name, "version": "1.0.0", "inputSchema": {"type": "object"}} | keys
            self.write(f"skills/{name}/skill.json", json.dumps(manifest))
            if code:
                self.write(f"skills/{name}/main.py", code)
        self.skillcell("grant", "../skills/relay", "--yes")

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run_program(self, *words: object, stdin: str = "", **variables: str) -> str:
        options = {"env": self.environment | variables, "cwd": self.root / "work", "input": stdin}
        ran = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)
        self.assertEqual(ran.returncode, 0, f"{words}\n{ran.stdout}\n{ran.stderr}")
        return ran.stdout

    def skillcell(self, *words: object, **variables: str) -> str:
        return self.run_program(PROGRAM, *words, **variables)

    def start(self, *words: object, **variables: str) -> subprocess.Popen[bytes]:
        """It runs until the test ends. Its output goes to a file with its name."""
        with (self.root / f"{Path(str(words[0])).name}.log").open("ab") as log:
            options = {"env": self.environment | variables, "cwd": self.root / "work"}
            process = subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def serve(self, *flags: object, **variables: str) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.server = self.start(PROGRAM, "serve", "../skills", "--listen", self.address, *flags, **variables)
        eventually(lambda: fetch(f"http://{self.address}/readyz"))

    def invoke(self, skill: str, body: object, **headers: str) -> Any:
        return json.loads(fetch(f"http://{self.address}/v1/skills/{skill}/invoke", body, headers))

    def make_traffic(self) -> None:
        for text in ("hello", "hello", "fail", "pry", 1):
            self.invoke("report", {"text": text, "count": 3})
        self.invoke("send-mail", {})

import base64
import json
import subprocess

from world import PROGRAM, World, address


class FileWrite(World):
    def test_contract(self):
        self.check("file-write")

    def test_append_keeps_the_old_bytes_and_the_mode(self):
        old = bytes(range(256)) * 4096
        log = self.write("logs/old.bin", old)
        log.chmod(0o640)
        added = {"content": base64.encodebytes(old[:100]).decode(), "encoding": "base64"}
        result = self.call("file-write", {"path": "logs/old.bin", "mode": "append"} | added)
        self.assertEqual(result, {"bytesWritten": 100, "size": len(old) + 100, "created": False})
        self.assertEqual((log.read_bytes(), log.stat().st_mode & 0o777), (old + old[:100], 0o640))

    def test_a_server_takes_appends_in_turn(self):
        folders = [] if address("file-write") == "file-write" else [address("file-write")]
        options = {"env": self.environment, "cwd": self.workspace, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = self.enterContext(subprocess.Popen([PROGRAM, "mcp", *folders], stderr=subprocess.DEVNULL, **options))

        def send(number, method, **params):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()

        client = {"name": "test", "version": "1"}
        send(0, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        server.stdout.readline()
        for number, letter in enumerate("abcd", 1):
            given = {"path": "log.txt", "content": letter, "mode": "append"}
            send(number, "tools/call", name="file-write", arguments=given)
        replies = [server.stdout.readline() for _ in "abcd"]
        self.assertEqual(sorted((self.workspace / "log.txt").read_text()), list("abcd"), replies)

    def test_a_failed_call_leaves_nothing(self):
        self.refusal("INVALID_BASE64", "file-write", {"path": "new/a.bin", "content": "a?b", "encoding": "base64"})
        self.refusal("PERMISSION_DENIED", "file-write", {"path": "../beside.txt", "content": "text"})
        self.assertEqual(sorted(self.root.rglob("*")), [self.home, self.workspace])

    def test_a_folder_is_not_replaced(self):
        kept = self.write("folder/kept.txt", "kept")
        self.refusal("NOT_A_FILE", "file-write", {"path": "folder", "content": "", "mode": "overwrite"})
        self.assertEqual(kept.read_text(), "kept")

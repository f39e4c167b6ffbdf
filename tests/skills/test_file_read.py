import base64
import json
import random

from world import World


class FileRead(World):
    def pages(self, **given):
        offset = 0
        while offset is not None:
            page = self.call("file-read", given | {"offset": offset})
            offset = page["nextOffset"]
            yield page["content"]

    def test_contract(self):
        self.check("file-read")

    def test_pages_are_small_and_join_to_the_text(self):
        text = 'short "line"\r\n' * 1500 + "語😀\t" * 5000
        self.write("long.txt", text.encode("utf-16"))
        pages = list(self.pages(path="long.txt", encoding="utf-16"))
        self.assertEqual("".join(pages), text)
        self.assertTrue(pages[0].endswith("\r\n"))
        self.assertLessEqual(max(len(json.dumps(page, ensure_ascii=False).encode()) for page in pages), 32768)

    def test_pages_of_base64_join_to_the_bytes(self):
        data = random.Random(1).randbytes(1536)
        self.write("data.bin", data)
        pages = list(self.pages(path="data.bin", encoding="base64", maxBytes=1025))
        self.assertEqual((len(pages), base64.b64decode("".join(pages))), (2, data))

    def test_another_encoding_is_asked_for_and_not_guessed(self):
        self.write("old.txt", "café €".encode("windows-1252"))
        self.assertIn("`encoding`", self.refusal("WRONG_ENCODING", "file-read", {"path": "old.txt"}))
        self.assertEqual(self.call("file-read", {"path": "old.txt", "encoding": "windows-1252"})["content"], "café €")

    def test_a_slash_command_reads_from_home_once_that_is_allowed(self):
        (self.home / "notes.txt").write_text("Buy milk.")
        self.refusal("PERMISSION_DENIED", "file-read", {"path": str(self.home / "notes.txt")})
        reply = self.skillcell("slash", "/file-read ~/notes.txt", "--allow-read", self.home / "notes.txt")
        self.assertEqual(json.loads(reply)["result"]["content"], "Buy milk.")

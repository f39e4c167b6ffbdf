"""`validate` gives the same verdict as the Agent Skills reference validator, on seeded front matter."""

import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

import skills_ref

NAMES = ["pdf", "pdf-2", "PDF", "a_b", "-a", "a--b", "表格", "ｐｄｆ", "é", "x" * 64, "x" * 65, "12", "null", "a b"]
VALUES = [
    *[
        "Plain words.",
        "Flags: --all",
        "'a: b'",
        '"a\\nb"',
        "",
        "~",
        "' '",
        "12",
        "true",
        "a # b",
        "a --- b",
        "@a",
        "`a`",
    ],
    *["[a, b]", "{a: b}", "&x a", "*x", "!t a", "é" * 500, "é" * 501, "x" * 1024, "x" * 1025, "a\n  b", "a\nb", '"a'],
    *["|\n  a\n  b", ">-\n  a", "\n  - a\n  - b", "\n- a", "\n  a: 1\n  b: 2", "\n    a: 1", "\n  a: 1\n  a: 2"],
    *["a\tb", "'a\tb'", "a\t", "a # b\tc", "=", "a = b", "|\n  a\tb"],
]
KEYS = ["license", "compatibility", "metadata", "allowed-tools", "description", "version", "Name"]
STARTS = ["---\n"] * 20 + ["\ufeff---\n", "\n---\n", "--- \n", "", "---\n# note\n\n"]
ENDS = ["---\nBody\n"] * 20 + ["---", "----\n", "---\n---\n"]


def sample(draw):
    name = draw.choice(NAMES) if draw.random() < 0.3 else "pdf"
    lines = [f"name: {name}", f"description: {draw.choice(VALUES) if draw.random() < 0.5 else 'Plain.'}"]
    lines = [line for line in lines if draw.random() < 0.97]
    lines += [f"{key}: {draw.choice(VALUES)}" for key in draw.sample(KEYS, draw.choice([0, 0, 1, 1, 2]))]
    draw.shuffle(lines)
    text = draw.choice(STARTS) + "".join(f"{line}\n" for line in lines) + draw.choice(ENDS)
    return name if draw.random() < 0.95 else "pdf", text.replace("\n", draw.choice(["\n", "\n", "\r\n"]))


class Validate(unittest.TestCase):
    def test_the_verdicts_agree(self):
        draw, verdicts = random.Random(6), []
        for _ in range(int(os.environ.get("CASES", "300"))):
            name, text = sample(draw)
            with tempfile.TemporaryDirectory() as root, self.subTest(text=text[:300]):
                folder = Path(root, name)
                folder.mkdir()
                (folder / "SKILL.md").write_bytes(text.encode())
                command = [os.environ["SKILLCELL_UNDER_TEST"], "validate", str(folder)]
                home = {"SKILLCELL_HOME": f"{root}/.state"}
                ours = subprocess.run(command, env=home, capture_output=True, text=True, check=False)
                faults = skills_ref.validate(folder)
                self.assertEqual(ours.returncode, 1 if faults else 0, (faults, ours.stderr))
                verdicts.append(not faults)
        self.assertTrue(0.2 < sum(verdicts) / len(verdicts) < 0.8)


if __name__ == "__main__":
    unittest.main()

import random
import shutil
import zlib
from fractions import Fraction

from world import REPOSITORY, World


class Examples(World):
    def test_tax(self):
        tax = REPOSITORY / "examples/tax"
        self.check(tax)
        income, percent = "999999999999999.999999", "33.333333"
        result = self.call(tax, {"income": income, "brackets": [{"from": "0", "percent": percent}], "rounding": "down"})
        exact = Fraction(income) * Fraction(percent) / 100
        self.assertEqual(Fraction(result["brackets"][0]["tax"]), exact)
        self.assertEqual(Fraction(result["tax"]), Fraction(int(exact * 100), 100))

    def test_webassembly(self):
        built = shutil.ignore_patterns("skill.wasm", "skill.yaml")
        skill = shutil.copytree(REPOSITORY / "examples/crc32", self.root / "examples/crc32", ignore=built)
        self.assertNotIn("crc32", self.skillcell("search", "checksum", "--in", skill.parent, "--json"))
        self.run_program(skill / "build")
        self.assertIn("crc32", self.skillcell("search", "checksum", "--in", skill.parent, "--json"))
        self.check(skill)
        data = random.Random(1).randbytes(200_000)
        self.write("data.bin", data)
        self.assertEqual(self.call(skill, {"file": "data.bin"}), {"crc32": f"{zlib.crc32(data):08x}", "size": 200_000})

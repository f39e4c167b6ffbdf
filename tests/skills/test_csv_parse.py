import json
from xml.sax.saxutils import escape

from world import World

SHEET = [
    ["Stock, by shop"],
    [],
    ["id", "item", "price", "", "item", ""],
    ["007", 'Café "noir"; 1 kg', "1,50", "x", "two\nlines"],
    [],
    ["008", "Tea, green", "1.234,00"],
]
ROWS = [
    {"id": "007", "item": 'Café "noir"; 1 kg', "price": "1,50", "column 4": "x", "item (2)": "two\nlines"},
    {"id": "008", "item": "Tea, green", "price": "1.234,00", "column 4": "", "item (2)": ""},
]
AB = [{"a": "1", "b": "2"}]


def flat_spreadsheet(rows):
    def cell(text):
        paragraphs = "".join(f"<text:p>{escape(line)}</text:p>" for line in text.splitlines())
        return f"<table:table-cell>{paragraphs}</table:table-cell>"

    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{''.join(map(cell, row or ['']))}</table:table-row>" for row in rows)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {" ".join(spaces)} office:mimetype="application/vnd.oasis.opendocument.spreadsheet">
<office:body><office:spreadsheet><table:table>{table}</table:table></office:spreadsheet></office:body></office:document>"""


class CsvParse(World):
    def parse(self, text, **options):
        self.write("table.csv", text)
        return self.call("csv-parse", {"path": "table.csv"} | options)

    def test_contract(self):
        self.check("csv-parse")

    def test_files_that_libreoffice_saves(self):
        self.write("stock.fods", flat_spreadsheet(SHEET))
        # The filter's options are the delimiter, the quote, and LibreOffice's number for the encoding.
        for options, encoding in (("44,34,76", "utf-8"), ("59,34,1", "windows-1252"), ("9,34,65535", "utf-16")):
            with self.subTest(encoding):
                self.run_program("soffice", "--convert-to", f"csv:Text - txt - csv (StarCalc):{options}", "stock.fods")
                result = self.call("csv-parse", {"path": "stock.csv", "encoding": encoding})
                self.assertEqual((result["rows"], result["titleRows"], result["warnings"]), (ROWS, SHEET[:1], []))
        self.assertIn("`encoding`", self.refusal("WRONG_ENCODING", "csv-parse", {"path": "stock.csv"}))

    def test_other_ways_to_save_a_table(self):
        for text, rows in (
            ("\ufeffsep=:\r\na:b\r\n1:2\r\n", AB),
            ("a|b\r1|2", AB),
            ('a, b\n1, "2"\n', AB),
            ("Sales, 2024\n\na;b\n1;2\n", AB),
            (",,\n,a,b\n,1,2\n", AB),
            ("Account;123;\nx;a;b\n0;1;2\n", [{"x": "0", "a": "1", "b": "2"}]),
            (",b\n1,2\n", [{"column 1": "1", "b": "2"}]),
            ("a,b,\n1,2,3\n", [{"a": "1", "b": "2", "column 3": "3"}]),
            ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
            ('a\n"1,5"\n', [{"a": "1,5"}]),
            ("Table 1\na,b\n1,2\n", AB),
            (",b\nx,y\nz,w\n", [{"column 1": "x", "b": "y"}, {"column 1": "z", "b": "w"}]),
            ('a,b\n1,"' + "x;\n" * 5 + '"\n', [{"a": "1", "b": "x;\n" * 5}]),
            ('a;b\n1;"' + "x, y\n" * 2500 + '"\n', [{"a": "1", "b": "x, y\n" * 2500}]),
            ("a,b\nN/A,none\n1,2\n", [{"a": "N/A", "b": "none"}, *AB]),
            ("a,b\nfree,free\n1,2\n", [{"a": "free", "b": "free"}, *AB]),
            ("a,b\n", []),
            ("", []),
        ):
            with self.subTest(text):
                self.assertEqual(self.parse(text)["rows"], rows)

    def test_an_ambiguous_header_is_asked_for(self):
        one_column = ("price\n1,50\n2,30\n", "name\nLee, Al\nRay, Jo\n", "name\nAl; Bo; Cy\nDi\nEd\n")
        notes = ("By;Al;\nAt;Oslo;\nIn;May;\n;;\nx;y;z\n1;2;3\n", "Account,123\n\nday,sum\nMon,5\n")
        gaps = (
            "By,Al\nAt,Oslo\n,\nx,y\n1,2\n",
            "Report,,Page 1\n,,\nx,y,z\n1,2,3\n",
            "Shop,May,,Sum\n,Tea,Rice,\nOslo,1,2,3\n",
        )
        full = ("Sales,by shop,in May\nshop,day,sum\nOslo,2024-05-01,5\n", "length,mass\nm,kg\n1,2\n3,4\n")
        for text in one_column + gaps + full + notes:
            with self.subTest(text):
                self.write("table.csv", text)
                self.assertIn("`headerRow`", self.refusal("AMBIGUOUS_HEADER", "csv-parse", {"path": "table.csv"}))
        self.assertEqual(self.call("csv-parse", {"path": "table.csv", "headerRow": 3})["columns"], ["day", "sum"])

    def test_one_word_above_numbers_may_be_data_and_is_pointed_out(self):
        result = self.parse("plan,seats\nEnterprise,Unlimited\nTeam,10\n")
        self.assertEqual((result["columns"], result["totalRows"]), (["plan", "seats"], 2))
        self.assertEqual([warning[:22] for warning in result["warnings"]], ["Row 2 has a word above"])
        self.assertEqual(self.parse("plan,seats\nEnterprise,n/a\nTeam,10\n")["warnings"], [])

    def test_ragged_rows_lose_nothing_and_are_reported(self):
        result = self.parse("a,b\n1,2\n3\n4,5,6\n")
        self.assertEqual(
            [list(row.values()) for row in result["rows"]], [["1", "2", ""], ["3", "", ""], ["4", "5", "6"]]
        )
        self.assertEqual([warning[:15] for warning in result["warnings"]], ["Row 3 has fewer", "Row 4 has more "])

    def test_words_under_an_empty_row_are_data_with_a_warning(self):
        result = self.parse("a,b\n,\nx,y\n")
        self.assertEqual(result["rows"], [{"a": "x", "b": "y"}])
        self.assertRegex(result["warnings"][0], "^Row 3 .*`headerRow`")

    def test_a_file_with_no_header(self):
        self.assertIn("`headerRow`", self.parse("1,2\n3,4\n")["warnings"][0])
        self.assertEqual(self.parse("1,2\n", headerRow=0)["rows"], [{"column 1": "1", "column 2": "2"}])

    def test_pages_are_small_and_hold_every_row_once(self):
        text = "number,word\n" + "".join(f"{number},語\n" for number in range(2500))
        numbers, offset = [], 0
        while offset is not None:
            page = self.parse(text, offset=offset)
            self.assertLess(len(json.dumps(page, ensure_ascii=False, separators=(",", ":")).encode()), 33000)
            numbers += [int(row["number"]) for row in page["rows"]]
            offset = page["nextOffset"]
        self.assertEqual((numbers, page["totalRows"]), (list(range(2500)), 2500))

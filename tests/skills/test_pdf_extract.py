import json

from PIL import Image
from world import World

PAGES = ["Café “one” – office", "Второй лист", "Three " * 300]
FORM = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/NeedAppearances true/DA(/Helv 12 Tf)>>>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Annots[4 0 R]>> endobj
4 0 obj <</Type/Annot/Subtype/Widget/FT/Tx/T(city)/V(Oslo)/Rect[10 10 150 40]/F 4>> endobj
trailer <</Root 1 0 R>>
"""


class PdfExtract(World):
    def test_contract(self):
        self.check("pdf-extract")

    def test_an_encrypted_pdf_from_libreoffice(self):
        body = "".join(f'<p style="page-break-before: always">{text}</p>' for text in PAGES)
        self.write("report.html", f'<html><meta charset="utf-8"><title>Résumé</title><body>{body}</body></html>')
        options = {"EncryptFile": {"type": "boolean", "value": "true"}}
        options |= {"DocumentOpenPassword": {"type": "string", "value": "sésame"}}
        target = f"pdf:writer_pdf_Export:{json.dumps(options)}"
        self.run_program("soffice", "--infilter=HTML (StarWriter)", "--convert-to", target, "report.html")
        self.refusal("PASSWORD_REQUIRED", "pdf-extract", {"path": "report.pdf"})
        self.refusal("WRONG_PASSWORD", "pdf-extract", {"path": "report.pdf", "password": "guess"})

        given = {"path": "report.pdf", "password": "sésame", "maxBytes": 1024}
        first = self.call("pdf-extract", given)
        self.assertEqual([page["text"] for page in first["pages"]], PAGES[:2])
        self.assertEqual((first["metadata"]["Title"], first["pageCount"], first["warnings"]), ("Résumé", 3, []))
        rest = self.call("pdf-extract", given | {"pages": first["nextPages"]})
        self.assertEqual((rest["pages"][0]["text"].split(), rest["nextPages"]), (PAGES[2].split(), None))

        self.write("cut.pdf", (self.workspace / "report.pdf").read_bytes()[:2000])
        self.refusal("INVALID_PDF", "pdf-extract", {"path": "cut.pdf"})

    def test_a_scan_is_named_as_one(self):
        page = Image.linear_gradient("L")
        page.save(self.workspace / "scan.pdf", save_all=True, append_images=[page] * 3)
        self.assertIn("OCR", self.refusal("NO_TEXT", "pdf-extract", {"path": "scan.pdf"}))
        [warning] = self.call("pdf-extract", {"path": "scan.pdf", "pages": "4,1-2"})["warnings"]
        self.assertIn("OCR: 1-2,4", warning)

    def test_what_was_typed_into_a_form(self):
        self.write("form.pdf", FORM)
        self.assertEqual(self.call("pdf-extract", {"path": "form.pdf"})["pages"][0]["text"], "Oslo")

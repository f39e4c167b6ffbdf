- name: the second page, of a PDF that lacks its index
  input: {path: two.pdf, pages: 2-9}
  files:
    two.pdf: &two |
      %PDF-1.4
      1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
      2 0 obj <</Type/Pages/Count 2/Kids[3 0 R 4 0 R]/MediaBox[0 0 200 200]>> endobj
      3 0 obj <</Type/Page/Parent 2 0 R>> endobj
      4 0 obj <</Type/Page/Parent 2 0 R/Contents 5 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
      5 0 obj <</Length 35>> stream
      BT /F 12 Tf 20 100 Td (Hello) Tj ET
      endstream endobj
      trailer <</Root 1 0 R/Info 6 0 R>>
      6 0 obj <</Title(Greeting)>> endobj
  expect:
    output:
      pageCount: 2
      metadata: {Title: Greeting}
      pages: [{number: 2, text: Hello}]
      warnings: ["The file is damaged, and was read as far as it could be"]
- name: a page past the end
  input: {path: two.pdf, pages: "3"}
  files: {two.pdf: *two}
  expect: {error: PAGE_NOT_FOUND}
- name: a file that is no PDF
  input: {path: notes.pdf}
  files: {notes.pdf: Just text.}
  expect: {error: INVALID_PDF}

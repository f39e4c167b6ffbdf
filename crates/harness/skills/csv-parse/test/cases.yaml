- name: cells stay text
  input: {path: plain.csv}
  files: {plain.csv: "id,note\r\n007,\"two\r\nlines, \"\"quoted\"\"\"\r\n"}
  expect: {output: {rows: [{id: "007", note: "two\nlines, \"quoted\""}], nextOffset: null, warnings: []}}
- name: semicolons, decimal commas, a title and padding
  input: {path: export.csv}
  files: {export.csv: "\uFEFFPrices;;\n;;\nitem;price;\ntea;1,50;\n;;\nrice;1.234,00;\n"}
  expect:
    output: {columns: [item, price], rows: [{price: "1,50"}, {price: "1.234,00"}], headerRow: 3, titleRows: [[Prices]]}
- name: empty and repeated names lose no cell
  input: {path: names.csv}
  files: {names.csv: "a,,a\n1,2,3\n"}
  expect: {output: {rows: [{a: "1", column 2: "2", a (2): "3"}]}}
- name: a page
  input: {path: list.csv, offset: 1, limit: 1}
  files: {list.csv: "n\n1\n2\n3\n"}
  expect: {output: {rows: [{n: "2"}], totalRows: 3, nextOffset: 2}}
- name: two delimiters fit
  input: {path: both.csv}
  files: {both.csv: "a;b,c\n1;2,3\n"}
  expect: {error: AMBIGUOUS_DELIMITER}
- name: a quote is never closed
  input: {path: open.csv}
  files: {open.csv: "a,b\n1,\"2\n3,4\n"}
  expect: {error: {code: MALFORMED_CSV, message: row 2}}
- name: quotes that are only text
  input: {path: records.tsv, quotes: false}
  files: {records.tsv: "title\tsize\n\"Blue\" (live)\t12\"\n"}
  expect: {output: {rows: [{title: '"Blue" (live)', size: '12"'}]}}

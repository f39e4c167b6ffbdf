name: csv-parse
version: 1.0.0
description: Read a CSV or TSV file, as a spreadsheet saves it, into rows of text keyed by column. A long one comes in pages; repeat the call with nextOffset as offset.
type: transformer
tags: [csv, tsv, spreadsheet, table]
license: MIT
permissions: [csv-parse]
runtime: python>=3.8
protocol: handler
timeoutMs: 45000
memoryMb: 1024
inputSchema:
  type: object
  properties:
    path: {description: The file to read., type: string, format: path}
    delimiter:
      description: What separates the cells. It is found from the file, unless that is ambiguous.
      enum: [",", ";", "\t", tab, "|", ":", "^", "~"]
    quotes:
      description: Set it to false for a file, usually a TSV, whose quotes are part of the text and enclose no cells.
      type: boolean
      default: true
    headerRow:
      description: The row with the column names, counted from 1 with empty rows, or 0 for none. By default, the first below any titles.
      type: integer
      minimum: 0
      maximum: 200
    encoding:
      description: Excel's plain CSV is windows-1252 in the West, and its Unicode Text is utf-16.
      enum: [utf-8, utf-16, utf-16-le, utf-16-be, utf-32, windows-1250, windows-1251, windows-1252, windows-1253, windows-1254,
        windows-1255, windows-1256, windows-1257, iso-8859-1, iso-8859-2, iso-8859-15, macintosh, cp437, cp850, cp874, koi8-r,
        cp932, shift_jis, euc-jp, gb18030, big5, cp949]
      default: utf-8
    offset: {description: How many rows of data to skip., type: integer, minimum: 0, maximum: 1000000000, default: 0}
    limit: {description: The most rows to return., type: integer, minimum: 1, maximum: 1000000, default: 1000000}
    maxBytes:
      description: The size of one page of the result, as JSON. The default suits an agent.
      type: integer
      minimum: 1024
      maximum: 16777216
      default: 32768
  required: [path]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    columns:
      description: An empty name becomes "column 3", and a repeated one "name (2)".
      type: array
      items: {type: string}
    rows:
      description: Every cell is text as written, so 007 and 1.234 are unchanged. Empty rows are left out.
      type: array
      items: {type: object, additionalProperties: {type: string}}
    totalRows: {description: Of data in the whole file., type: integer, minimum: 0}
    nextOffset: {description: "The offset of the next page, or null if this is the last.", type: [integer, "null"]}
    delimiter: {type: string}
    headerRow: {description: 0 if there is none., type: integer, minimum: 0}
    titleRows: {description: The rows above the header., type: array, items: {type: array, items: {type: string}}}
    warnings: {description: What was irregular in the file., type: array, items: {type: string}}
  required: [columns, rows, totalRows, nextOffset, delimiter, headerRow, titleRows, warnings]
  additionalProperties: false
examples:
  - input: {path: orders.csv, limit: 20}
  - input: {path: export.csv, encoding: windows-1252, delimiter: ";", headerRow: 3}

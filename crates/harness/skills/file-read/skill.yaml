name: file-read
version: 1.0.0
description: Read a text file, or any file as base64. A long one comes in pages; repeat the call with nextOffset as offset.
type: transformer
tags: [file, text, read]
license: MIT
permissions: [file-read]
runtime: python>=3.8
protocol: handler
inputSchema:
  type: object
  properties:
    path: {description: The file to read., type: string, format: path}
    line:
      description: The line to start at. Not used with base64.
      type: integer
      minimum: 1
      maximum: 1000000000
      default: 1
    offset:
      description: How many characters to skip from there, or bytes with base64.
      type: integer
      minimum: 0
      maximum: 1000000000000
      default: 0
    encoding:
      description: The encoding of the text, or base64 for the bytes as they are.
      enum: [utf-8, utf-16, utf-16-le, utf-16-be, utf-32, windows-1250, windows-1251, windows-1252, windows-1253, windows-1254,
        windows-1255, windows-1256, windows-1257, iso-8859-1, iso-8859-2, iso-8859-15, macintosh, cp437, cp850, cp874, koi8-r,
        cp932, shift_jis, euc-jp, gb18030, big5, cp949, base64]
      default: utf-8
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
    content: {description: "The text with its own line endings, without a byte-order mark.", type: string}
    size: {description: Of the whole file in bytes., type: integer, minimum: 0}
    nextOffset: {description: "The offset of the next page, or null if this is the last.", type: [integer, "null"]}
  required: [content, size, nextOffset]
  additionalProperties: false
examples:
  - input: {path: notes.txt}
    output: {content: "Buy milk.\n", size: 10, nextOffset: null}
  - input: {path: server.log, line: 1200}
  - input: {path: logo.png, encoding: base64}

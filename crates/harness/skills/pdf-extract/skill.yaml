name: pdf-extract
version: 1.0.0
description: Extract the text of a PDF, page by page, with its title and author. It does no OCR. For the rest of a long one, repeat the call with nextPages as pages.
type: transformer
tags: [pdf, text, document]
license: MIT
permissions: [pdf-extract]
runtime: python>=3.8
protocol: handler
timeoutMs: 45000
memoryMb: 1024
runtimeDependencies: {pypdfium2: ">=5.16,<6"}
inputSchema:
  type: object
  properties:
    path: {description: The PDF to read., type: string, format: path}
    pages:
      description: Pages and ranges, counted from 1, such as 1-3,7,10- where 10- goes to the end.
      type: string
      maxLength: 2000
      pattern: '^[1-9][0-9]{0,6}(-([1-9][0-9]{0,6})?)?(, ?[1-9][0-9]{0,6}(-([1-9][0-9]{0,6})?)?)*$'
      default: 1-
    password: {description: For an encrypted PDF., type: string, maxLength: 256}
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
    pageCount: {description: Of the whole document., type: integer, minimum: 0}
    metadata:
      description: Title, Author, CreationDate and the like, as the document gives them.
      type: object
      additionalProperties: {type: string}
    pages:
      description: In the document's order. A page is never cut.
      type: array
      items:
        type: object
        properties:
          number: {type: integer, minimum: 1}
          text: {type: string}
        required: [number, text]
        additionalProperties: false
    nextPages: {description: "The pages asked for that did not fit, or null.", type: [string, "null"]}
    warnings: {description: Why text may be missing., type: array, items: {type: string}}
  required: [pageCount, metadata, pages, nextPages, warnings]
  additionalProperties: false
examples:
  - input: {path: report.pdf}
  - input: {path: report.pdf, pages: "1-3,7"}

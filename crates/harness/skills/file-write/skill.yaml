name: file-write
version: 1.0.0
description: Write text or base64 to a file, and create the folders above it. A file that exists is changed only if mode says so.
type: action
tags: [file, text, write, save, append]
license: MIT
permissions: [file-write]
runtime: python>=3.8
protocol: handler
sideEffects: [file-write]
# Of two calls that change one file at once, one fails. So a server takes them in turn.
concurrency: 1
inputSchema:
  type: object
  properties:
    path: {description: The file to write., type: string, format: path, x-access: write}
    content: {description: Written as it is. No line break is added., type: string, maxLength: 33554432}
    mode:
      description: If the file exists, create fails, overwrite replaces it, and append adds to its end.
      enum: [create, overwrite, append]
      default: create
    encoding:
      description: With base64, content is decoded and its bytes are written.
      enum: [utf-8, base64]
      default: utf-8
  required: [path, content]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    bytesWritten: {type: integer, minimum: 0}
    size: {description: Of the whole file in bytes., type: integer, minimum: 0}
    created: {description: Whether the file is new., type: boolean}
  required: [bytesWritten, size, created]
  additionalProperties: false
examples:
  - input: {path: notes/todo.txt, content: "Buy milk.\n"}
    output: {bytesWritten: 10, size: 10, created: true}
  - input: {path: notes/todo.txt, content: "Call home.\n", mode: append}

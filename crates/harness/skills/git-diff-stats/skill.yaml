name: git-diff-stats
version: 1.0.0
description: Count the files changed and the lines added and deleted by a git commit. A merge is compared with its first parent.
type: transformer
tags: [git]
license: MIT
runtime: python>=3.8
timeoutMs: 45000
memoryMb: 2048
sandbox:
  allowedCommands: [git]
inputSchema:
  type: object
  properties:
    repository:
      description: The top folder of a git repository.
      type: string
      format: path
      default: .
    commit:
      description: A hash, branch, tag or anything else that names a commit.
      type: string
      minLength: 1
      maxLength: 1024
      pattern: '^[^\x00]+$'
      default: HEAD
  additionalProperties: false
outputSchema:
  type: object
  properties:
    commit: {description: The full hash., type: string}
    filesChanged: {type: integer, minimum: 0}
    linesAdded: {type: integer, minimum: 0}
    linesDeleted: {type: integer, minimum: 0}
    files:
      type: array
      items:
        type: object
        properties:
          path: {description: Bytes that are not UTF-8 are written as \xNN., type: string}
          renamedFrom: {type: string}
          linesAdded: {type: integer, minimum: 0}
          linesDeleted: {type: integer, minimum: 0}
          binary: {description: A binary file counts no lines., type: boolean}
        required: [path, linesAdded, linesDeleted, binary]
        additionalProperties: false
  required: [commit, filesChanged, linesAdded, linesDeleted, files]
  additionalProperties: false
examples:
  - input: {repository: ., commit: HEAD}

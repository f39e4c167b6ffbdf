name: github-pr-summary
version: 1.0.0
description: Summarise a GitHub pull request, with its description, state, changed files, commits and each reviewer's verdict. The user must have granted the API's host.
tags: [github, git, pull-request, review, network]
license: MIT
permissions: [github-pr-summary]
runtime: python>=3.8
protocol: handler
timeoutMs: 48000
sideEffects: [network]
sandbox:
  allowedNetwork: true
  optionalSecrets: [GITHUB_TOKEN]
inputSchema:
  type: object
  properties:
    repository:
      description: "`OWNER/NAME`"
      type: string
      pattern: '^[A-Za-z0-9_-]+/\.*[A-Za-z0-9_-][A-Za-z0-9._-]*$'
      maxLength: 200
    number: {description: The pull request's., type: integer, minimum: 1, maximum: 2147483647}
    apiBase:
      description: For GitHub Enterprise Server, `https://HOST/api/v3`.
      type: string
      pattern: '^https?://[A-Za-z0-9.:\[\]-]+(/[A-Za-z0-9._~/-]*)?$'
      maxLength: 2048
      default: https://api.github.com
  required: [repository, number]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    title: {type: string}
    description: {type: string}
    url: {type: string}
    author: {type: string}
    state: {type: string, enum: [open, draft, merged, closed]}
    base: {description: The branch that it would change., type: string}
    head: {type: string}
    labels: {type: array, items: {type: string}}
    linesAdded: {description: "In all files, listed or not.", type: integer}
    linesDeleted: {type: integer}
    files:
      type: array
      items:
        type: object
        properties:
          path: {type: string}
          status: {description: "Such as `added`, `modified`, `removed` or `renamed`.", type: string}
          renamedFrom: {type: string}
          linesAdded: {type: integer}
          linesDeleted: {type: integer}
        required: [path, status, linesAdded, linesDeleted]
        additionalProperties: false
    filesOmitted: {description: "How many more there are, since GitHub lists at most 3000.", type: integer, minimum: 0}
    commits:
      type: array
      items:
        type: object
        properties: {sha: {type: string}, author: {type: string}, subject: {type: string}}
        required: [sha, author, subject]
        additionalProperties: false
    commitsOmitted: {description: "How many more there are, since GitHub lists at most 250.", type: integer, minimum: 0}
    reviews:
      description: Each reviewer's standing verdict, such as `APPROVED`, `CHANGES_REQUESTED` or `COMMENTED`.
      type: object
      additionalProperties: {type: string}
  required: [title, description, url, author, state, base, head, labels, linesAdded, linesDeleted, files, filesOmitted, commits, commitsOmitted, reviews]
  additionalProperties: false
examples:
  - input: {repository: example/widgets, number: 7, apiBase: "https://github.example.com/api/v3"}

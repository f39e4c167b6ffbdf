name: draft-reply
version: 1.0.0
description: Draft a reply that points to articles.
inputSchema:
  type: object
  properties: {name: {type: string}, articles: {type: array, items: {type: string}}}
  required: [name, articles]
  additionalProperties: false
outputSchema:
  type: object
  properties: {body: {type: string}}
  required: [body]

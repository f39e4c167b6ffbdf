name: draft-reply
version: 1.0.0
description: Draft a reply that points to articles.
inputSchema:
  type: object
  properties:
    name: {type: string, maxLength: 1000}
    articles: {type: array, items: {type: string, maxLength: 2000}, maxItems: 100}
  required: [name, articles]
  additionalProperties: false
outputSchema:
  type: object
  properties: {body: {type: string}}
  required: [body]

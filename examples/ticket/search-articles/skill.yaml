name: search-articles
version: 1.0.0
description: Search the knowledge base.
inputSchema:
  type: object
  properties: {query: {type: string, maxLength: 2000}}
  required: [query]
  additionalProperties: false
outputSchema:
  type: object
  properties: {urls: {type: array, items: {type: string}}}
  required: [urls]
sandbox: {allowedNetwork: ["localhost:8101"]}

name: http-client
version: 1.0.0
description: Send one HTTP request to a host that the user has granted, and return the status, headers and body. Any status is a result, 404 and 500 too.
tags: [http, network, api, rest]
license: MIT
permissions: [http-client]
runtime: python>=3.9
protocol: handler
timeoutMs: 45000
sideEffects: [network]
runtimeDependencies: {urllib3: ">=2.6.3,<3", idna: ">=3.7,<4"}
sandbox:
  allowedNetwork: true
inputSchema:
  type: object
  properties:
    url: {type: string, pattern: '^https?://[^\x00-\x1f\x7f]+$', maxLength: 8192}
    method:
      description: Only GET and HEAD follow redirects.
      enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]
      type: string
      default: GET
    query:
      description: Parameters to encode and add to the URL. A list repeats its name.
      type: object
      maxProperties: 100
      additionalProperties:
        type: [string, number, boolean, array]
        maxLength: 8192
        maxItems: 100
        items: {type: [string, number, boolean], maxLength: 8192}
    headers:
      description: They are not sent on after a redirect to another origin.
      type: object
      maxProperties: 100
      propertyNames: {$ref: "#/$defs/headerName"}
      additionalProperties: {$ref: "#/$defs/headerValue"}
    jsonBody:
      description: A body to send as JSON.
    body:
      description: A body to send as UTF-8 text, in place of `jsonBody`. Give its Content-Type in `headers`.
      type: string
      maxLength: 8388608
    auth:
      description: Puts a secret that the user has granted in a header.
      type: object
      properties:
        secret: {description: "The secret's name, not its value.", type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]{0,127}$"}
        header: {$ref: "#/$defs/headerName", default: Authorization}
        prefix: {$ref: "#/$defs/headerValue", description: What comes before the secret. By default `Bearer ` in Authorization and nothing elsewhere.}
        user: {description: For Basic authentication with the secret as the password., type: string, maxLength: 256}
      required: [secret]
      additionalProperties: false
    maxBytes:
      description: A body that is larger once decompressed fails the call.
      type: integer
      minimum: 1
      maximum: 8388608
      default: 1048576
  required: [url]
  not: {required: [jsonBody, body]}
  additionalProperties: false
  $defs:
    headerName: {type: string, pattern: "^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}$"}
    headerValue: {type: string, pattern: '^[\t -~]*$', maxLength: 8192}
outputSchema:
  type: object
  properties:
    status: {type: integer}
    url: {description: After any redirects., type: string}
    headers:
      description: Names are in lower case, and repeated values are joined by commas.
      type: object
      additionalProperties: {type: string}
    json: {description: "The body, if it is JSON and says so."}
    text: {description: "Otherwise the body, if it is text in its declared charset or, with none, in UTF-8.", type: string}
    base64: {description: Otherwise its bytes., type: string}
  required: [status, url, headers]
  additionalProperties: false
examples:
  - input: {url: "https://api.example.com/items", query: {page: 2}}
  - input: {url: "https://api.example.com/items", method: POST, jsonBody: {name: pen}, auth: {secret: API_TOKEN}}

name: send-mail
version: 1.0.0
description: Send an email through the mail service.
inputSchema:
  type: object
  properties:
    to: {type: string, format: email}
    subject: {type: string, maxLength: 2000}
    body: {type: string, maxLength: 1000000}
  required: [to, subject, body]
  additionalProperties: false
outputSchema:
  type: object
  properties: {id: {type: string}}
  required: [id]
sandbox: {allowedNetwork: ["localhost:8102"]}

name: extract-ticket
version: 1.0.0
description: Read the sender and the subject of a support ticket.
inputSchema:
  type: object
  properties: {text: {type: string, maxLength: 1000000}}
  required: [text]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    subject: {type: string}
    user: {type: object, properties: {name: {type: string}, email: {type: string, format: email}}}
  required: [subject, user]

name: email
version: 1.0.0
description: Send an email, with attachments, through an SMTP server that the user has granted. Check `refused` in the result, and do not send again after DELIVERY_UNKNOWN.
tags: [email, smtp, mail, network]
license: MIT
permissions: [email]
runtime: python>=3.8
protocol: handler
timeoutMs: 48000
sideEffects: [network]
sandbox:
  allowedNetwork: true
  optionalSecrets: [SMTP_PASSWORD]
inputSchema:
  type: object
  properties:
    host: {description: The SMTP server., type: string, pattern: "^[A-Za-z0-9.:-]{1,253}$"}
    port: {type: integer, minimum: 1, maximum: 65535, default: 587}
    security:
      description: By default `tls` on port 465, and otherwise `starttls`. Both check the certificate. `none` is plain text.
      type: string
      enum: [starttls, tls, none]
    username: {description: Logs in with this name and the secret SMTP_PASSWORD., type: string, pattern: "^[ -~]{1,256}$"}
    from: {$ref: "#/$defs/mailbox"}
    to: {type: array, items: {$ref: "#/$defs/mailbox"}, maxItems: 100}
    cc: {type: array, items: {$ref: "#/$defs/mailbox"}, maxItems: 100}
    bcc: {description: They are named nowhere in the message., type: array, items: {$ref: "#/$defs/mailbox"}, maxItems: 100}
    replyTo: {$ref: "#/$defs/mailbox"}
    subject: {description: One line., type: string, pattern: '^[^\x00-\x08\x0a-\x1f\x7f]*$', maxLength: 900}
    text: {description: "The body, as plain text.", type: string, maxLength: 1000000}
    html: {description: "The same body as HTML, for readers that show it.", type: string, maxLength: 1000000}
    attachments:
      description: Files of up to 25 MiB in all.
      type: array
      items: {type: string, format: path}
      maxItems: 50
    preview: {description: "Send nothing, and return the headers that the message would have.", type: boolean, default: false}
  required: [host, from, subject, text]
  additionalProperties: false
  $defs:
    mailbox:
      description: "`ada@example.com` or `Ada Lovelace <ada@example.com>`. The address is ASCII."
      type: string
      maxLength: 320
      pattern: '^(?:[\w.!#$%&''*+/=?^`{|}~-]+@[A-Za-z0-9.-]+|[^\x00-\x1f\x7f<>]*<[\w.!#$%&''*+/=?^`{|}~-]+@[A-Za-z0-9.-]+>)$'
outputSchema:
  type: object
  properties:
    messageId: {type: string}
    accepted: {description: The addresses for which the server took the message., type: array, items: {type: string}}
    refused:
      description: The addresses that do not get it. A status from 400 to 499 may pass later.
      type: array
      items:
        type: object
        properties: {address: {type: string}, status: {type: integer}, reason: {type: string}}
        required: [address, status, reason]
        additionalProperties: false
    headers: {description: Only for a preview., type: object, additionalProperties: {type: string}}
  required: [messageId, accepted, refused]
  additionalProperties: false
examples:
  - input:
      host: smtp.example.com
      username: reports@example.com
      from: Reports <reports@example.com>
      to: [team@example.com]
      subject: This week
      text: The report is attached.
      attachments: [report.csv]

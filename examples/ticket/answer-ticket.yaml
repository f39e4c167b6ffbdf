name: answer-ticket
version: 1.0.0
description: Answer a support ticket with articles from the knowledge base.
inputSchema:
  type: object
  properties: {text: {type: string, maxLength: 1000000}}
  required: [text]
  additionalProperties: false
steps:
  - name: extract
    skill: extract-ticket
    input: "{{ .text }}"
    output: ticket
  - name: search
    skill: search-articles
    input: "{{ .ticket.subject }}"
    output: found
    idempotent: true
    retry: {attempts: 3}
  - name: draft
    skill: draft-reply
    input: {name: "{{ .ticket.user.name }}", articles: "{{ .found.urls }}"}
    output: draft
  - name: send
    skill: send-mail
    input: {to: "{{ .ticket.user.email }}", subject: "Re: {{ .ticket.subject }}", body: "{{ .draft.body }}"}
    output: mail
result: {to: "{{ .ticket.user.email }}", articles: "{{ .found.urls }}", mailId: "{{ .mail.id }}"}

# A case cannot stand in for an SMTP server, so these stop before one is needed.
- name: a preview with an attachment
  input:
    host: smtp.example.com
    from: Reports, weekly <reports@example.com>
    to: [team@example.com]
    subject: Café
    text: The report is attached.
    attachments: [report.csv]
    preview: true
  files: {report.csv: "week,sales\n1,40\n"}
  expect:
    output:
      accepted: []
      headers: {From: '"Reports, weekly" <reports@example.com>', To: team@example.com, Subject: "=?utf-8?b?Q2Fmw6k=?="}
- name: a line break in the subject
  input: {host: smtp.example.com, from: a@example.com, to: [b@example.com], subject: "Hi\nBcc: c@example.com", text: Hello}
  expect: {error: INVALID_INPUT}
- name: a password over plain text
  input: {host: smtp.example.com, security: none, username: a, from: a@example.com, to: [b@example.com], subject: Hi, text: Hello}
  secrets: {SMTP_PASSWORD: mock-password}
  expect: {error: {code: TLS_REQUIRED, retryable: false}}

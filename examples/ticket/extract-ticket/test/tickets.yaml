- name: a sender and a subject
  input: {text: "From: Ada <ada@example.com>\nSubject: Password reset\n\nI cannot sign in."}
  expect: {output: {subject: Password reset, user: {name: Ada, email: ada@example.com}}}
- name: no sender
  input: {text: I cannot sign in.}
  expect: {error: NO_SENDER}
- name: headers as a mail program writes them
  input: {text: "From: =?utf-8?q?Zo=C3=AB?= <zoe@example.com>\r\nSubject: =?utf-8?q?Caf=C3=A9=0Amenu?=\r\n is gone\r\n\r\nWhy?"}
  expect: {output: {subject: Café menu is gone, user: {name: Zoë, email: zoe@example.com}}}

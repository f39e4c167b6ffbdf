- name: a sender and a subject
  input: {text: "From: Ada <ada@example.com>\nSubject: Password reset\n\nI cannot sign in."}
  expect: {output: {subject: Password reset, user: {name: Ada, email: ada@example.com}}}
- name: no sender
  input: {text: I cannot sign in.}
  expect: {error: NO_SENDER}

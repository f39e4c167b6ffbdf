- name: a mail that is taken
  input: {to: ada@example.com, subject: Hello, body: Welcome.}
  http:
    - request: {method: POST, url: "http://localhost:8102/send", body: {to: ada@example.com, subject: Hello, body: Welcome.}}
      response: {status: 200, body: {id: m-1}}
  expect: {output: {id: m-1}}
- name: a failure is not tried again
  input: {to: ada@example.com, subject: Hello, body: Again.}
  http:
    - request: {method: POST, url: "http://localhost:8102/send", body: {to: ada@example.com, subject: Hello, body: Again.}}
      response: {status: 500}
  expect: {error: {code: SEND_FAILED, retryable: false}}

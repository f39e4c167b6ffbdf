- name: a query, and a JSON reply
  input: {url: "https://api.example.com/items", query: {q: a&b, page: 2}}
  http:
    - request: {method: GET, url: "https://api.example.com/items?q=a%26b&page=2"}
      response: {status: 200, headers: {content-type: application/json}, body: {items: [pen]}}
  expect: {output: {status: 200, json: {items: [pen]}}}
- name: a refusal by the server is a result
  input: {url: "https://api.example.com/items", method: POST, jsonBody: {name: ""}}
  http:
    - request: {method: POST, url: "https://api.example.com/items", body: {name: ""}}
      response: {status: 422, body: A name is required.}
  expect: {output: {status: 422, text: A name is required.}}
- name: a reply over the limit
  input: {url: "https://api.example.com/long", maxBytes: 4}
  http:
    - request: {method: GET, url: "https://api.example.com/long"}
      response: {status: 200, body: fives}
  expect: {error: RESPONSE_TOO_LARGE}
- name: a line break in a header
  input: {url: "https://api.example.com/items", headers: {X-Note: "a\r\nX-Admin: 1"}}
  expect: {error: INVALID_INPUT}
- name: a header that names another host
  input: {url: "https://api.example.com/items", headers: {host: other.example.com}}
  expect: {error: RESERVED_HEADER}

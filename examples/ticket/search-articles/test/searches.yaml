- name: one article
  input: {query: password}
  http:
    - request: {method: GET, url: "http://localhost:8101/articles?q=password"}
      response: {status: 200, body: [{title: Resetting a password, url: "https://example.com/reset"}]}
  expect: {output: {urls: ["https://example.com/reset"]}}
- name: the knowledge base is down
  input: {query: outage}
  http:
    - request: {method: GET, url: "http://localhost:8101/articles?q=outage"}
      response: {status: 503}
  expect: {error: {code: SEARCH_FAILED, retryable: true}}

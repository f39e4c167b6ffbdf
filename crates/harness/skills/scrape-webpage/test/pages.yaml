- name: text without scripts or styles
  input: {url: "https://www.example.com/news"}
  http:
    - request: {method: GET, url: "https://www.example.com/news"}
      response:
        status: 200
        headers: {content-type: text/html; charset=utf-8}
        body: <title>News</title><style>p {}</style><nav>Home</nav><main><p>Caf&eacute; <b>open</b>ed<script>go()</script></main>
  expect: {output: {title: News, text: "Home\nCafé opened"}}
- name: a page that is gone
  input: {url: "https://www.example.com/old"}
  http:
    - request: {method: GET, url: "https://www.example.com/old"}
      response: {status: 404}
  expect: {error: {code: HTTP_ERROR, retryable: false}}
- name: a file of the machine
  input: {url: "file:///notes.txt"}
  expect: {error: INVALID_INPUT}

- name: files on two pages
  input: {repository: example/widgets, number: 7, apiBase: "https://github.example.com/api/v3"}
  secrets: {GITHUB_TOKEN: mock-token}
  http:
    - request: {method: GET, url: "https://github.example.com/api/v3/repos/example/widgets/pulls/7"}
      response:
        status: 200
        body:
          {title: Add a dial, body: null, html_url: "https://github.example.com/example/widgets/pull/7", user: {login: author},
           state: closed, merged: true, base: {ref: main}, head: {ref: dial}, labels: [], additions: 5, deletions: 1,
           changed_files: 2, commits: 1}
    - request: {method: GET, url: "https://github.example.com/api/v3/repos/example/widgets/pulls/7/files?per_page=100"}
      response:
        status: 200
        headers: {link: '<https://github.example.com/api/v3/repositories/1/pulls/7/files?page=2>; rel="next"'}
        body: [{filename: dial.c, status: added, additions: 4, deletions: 0}]
    - request: {method: GET, url: "https://github.example.com/api/v3/repositories/1/pulls/7/files?page=2"}
      response: {status: 200, body: [{filename: Makefile, status: modified, additions: 1, deletions: 1}]}
    - request: {method: GET, url: "https://github.example.com/api/v3/repos/example/widgets/pulls/7/commits?per_page=100"}
      response: {status: 200, body: [{sha: abc123, commit: {author: {name: Author}, message: "Add a dial\n\nIt turns."}}]}
    - request: {method: GET, url: "https://github.example.com/api/v3/repos/example/widgets/pulls/7/reviews?per_page=100"}
      response: {status: 200, body: [{user: {login: reviewer}, state: APPROVED}, {user: {login: reviewer}, state: COMMENTED}]}
  expect:
    output:
      state: merged
      files: [{path: dial.c}, {path: Makefile}]
      filesOmitted: 0
      commits: [{subject: Add a dial}]
      reviews: {reviewer: APPROVED}
- name: a secondary rate limit
  input: {repository: example/widgets, number: 8, apiBase: "https://github.example.com/api/v3"}
  http:
    - request: {method: GET, url: "https://github.example.com/api/v3/repos/example/widgets/pulls/8"}
      response: {status: 403, headers: {retry-after: "90"}, body: {message: You have exceeded a secondary rate limit.}}
  expect: {error: {code: RATE_LIMIT_EXCEEDED, retryable: true, details: {retryAfterSeconds: 90}}}

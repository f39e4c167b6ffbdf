- name: a box that appeared
  input: {before: "http://www.example.com/", after: "http://staging.example.com/", width: 200, height: 100}
  http:
    - request: {method: GET, url: "http://www.example.com/"}
      response: {status: 200, headers: {content-type: text/html}, body: '<link rel="icon" href="data:,">'}
    - request: {method: GET, url: "http://staging.example.com/"}
      response:
        status: 200
        headers: {content-type: text/html}
        body: '<link rel="icon" href="data:,"><div style="position: fixed; left: 30px; top: 20px; width: 40px; height: 10px; background: blue">'
  expect: {output: {changedPixels: 400, regions: [{x: 30, "y": 20, width: 40, height: 10}]}}
- name: a file of the machine
  input: {before: "file:///notes.txt", after: "http://www.example.com/"}
  expect: {error: INVALID_INPUT}
- name: a file in the way is kept
  input: {before: "http://www.example.com/", after: "http://www.example.com/", output: notes.txt}
  files: {notes.txt: Buy milk.}
  expect: {error: FILE_EXISTS}

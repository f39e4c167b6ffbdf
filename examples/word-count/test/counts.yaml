- name: words on several lines
  input: {file: poem.txt}
  files: {poem.txt: "one two\n  three\n"}
  expect: {output: {words: 3}}
- name: an empty file
  input: {file: empty.txt}
  files: {empty.txt: ""}
  expect: {output: {words: 0}}

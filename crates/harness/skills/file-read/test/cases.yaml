- name: text keeps its line endings, and loses its byte-order mark
  input: {path: notes.txt}
  files: {notes.txt: "\uFEFFcafé\r\ntea\n"}
  expect: {output: {content: "café\r\ntea\n", size: 14, nextOffset: null}}
- name: from a line on
  input: {path: list.txt, line: 2}
  files: {list.txt: "one\ntwo\nthree"}
  expect: {output: {content: "two\nthree"}}
- name: a binary file is not text
  input: {path: data.bin}
  files: {data.bin: "a\0b"}
  expect: {error: {code: WRONG_ENCODING, message: base64}}
- name: a binary file as base64
  input: {path: data.bin, encoding: base64}
  files: {data.bin: "a\0b"}
  expect: {output: {content: YQBi}}

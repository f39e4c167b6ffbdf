- name: a new file in new folders
  input: {path: a/b/new.txt, content: "café\n"}
  expect: {output: {bytesWritten: 6, created: true}, files: {a/b/new.txt: "café\n"}}
- name: a file that exists is kept
  input: {path: old.txt, content: new}
  files: {old.txt: old}
  expect: {error: FILE_EXISTS, files: {old.txt: old}}
- name: overwrite
  input: {path: old.txt, content: bmV3, encoding: base64, mode: overwrite}
  files: {old.txt: old and long}
  expect: {output: {created: false}, files: {old.txt: new}}
- name: append
  input: {path: old.txt, content: " and new", mode: append}
  files: {old.txt: old}
  expect: {output: {bytesWritten: 8, size: 11}, files: {old.txt: old and new}}

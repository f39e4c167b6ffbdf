- name: the standard check value
  input: {file: digits.txt}
  files: {digits.txt: "123456789"}
  expect: {output: {crc32: cbf43926, size: 9}}
- name: an empty file
  input: {file: empty.txt}
  files: {empty.txt: ""}
  expect: {output: {crc32: "00000000", size: 0}}

- name: the height follows the width
  input: {path: grey.pgm, output: out/small.png, width: 2}
  files: &files {grey.pgm: "P2 4 2 255 0 80 160 255 0 80 160 255\n", old.png: old}
  expect: {output: {width: 2, height: 1, originalWidth: 4, format: PNG}}
- name: a small image is not enlarged
  input: {path: grey.pgm, output: same.jpg, width: 100}
  files: *files
  expect: {output: {width: 4, height: 2, format: JPEG}}
- name: cover gives the exact size
  input: {path: grey.pgm, output: square.webp, width: 3, height: 3, fit: cover}
  files: *files
  expect: {output: {width: 3, height: 3}}
- name: a file that exists is kept
  input: {path: grey.pgm, output: old.png}
  files: *files
  expect: {error: FILE_EXISTS, files: {old.png: old}}
- name: a few bytes that claim billions of pixels
  input: {path: bomb.pgm, output: small.png, width: 10}
  files: {bomb.pgm: "P5 90000 90000 255\n"}
  expect: {error: IMAGE_TOO_LARGE}

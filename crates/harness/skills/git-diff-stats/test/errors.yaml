- name: a folder that is no repository
  input: {repository: notes}
  files: {notes/todo.txt: Start a repository.}
  expect: {error: NOT_A_REPOSITORY}
- name: an empty name for the commit
  input: {commit: ""}
  expect: {error: INVALID_INPUT}

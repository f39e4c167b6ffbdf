- name: one article
  input: {name: Ada, articles: ["https://example.com/reset"]}
  expect: {output: {body: "Hello Ada,\n\nThese may help:\nhttps://example.com/reset"}}

- name: a price is a multiple of a cent, which doubles would deny
  input: {path: price.json, schema: {multipleOf: 0.01}}
  files: {price.json: "19.99"}
  expect: {output: {valid: true, errors: []}}
- name: each error has its place
  input: {data: {days: [2024-02-29, 2023-02-29]}, schema: {properties: {days: {items: {format: date}}}}}
  expect: {output: {valid: false, errors: [{instancePath: /days/1, schemaPath: /properties/days/items/format}]}}
- name: broken syntax is an answer, not a failure
  input: {path: broken.json}
  files: {broken.json: '{"a": 1'}
  expect: {output: {valid: false, errorCount: 1}}
- name: a schema in two files
  input: {data: [1, two], schemaPath: list.json, references: [item.json]}
  files: {list.json: '{"items": {"$ref": "item.json"}}', item.json: '{"type": "integer"}'}
  expect: {output: {errors: [{instancePath: /1}]}}
- name: a reference is not fetched
  input: {data: 1, schema: {$ref: "https://schemas.invalid/a.json"}}
  expect: {error: UNRESOLVED_REFERENCE}
- name: broken JSON in a string is not called valid
  input: {data: '{"a": 1'}
  expect: {error: SCHEMA_NEEDED}

name: json-validate
version: 1.0.0
description: Check that a JSON file or value is well formed and fits a JSON Schema, and list where it does not. Give path or data, and schemaPath or schema.
type: validator
tags: [json, schema, validate]
license: MIT
permissions: [json-validate]
runtime: python>=3.10
timeoutMs: 45000
memoryMb: 2048
runtimeDependencies: {jsonschema-rs: ">=0.68,<0.69"}
inputSchema:
  type: object
  properties:
    path: {description: The JSON file to check., type: string, format: path}
    schemaPath: {description: "A JSON file with the schema. With no schema, only the syntax of path is checked.", type: string, format: path}
    data:
      description: The value to check, in place of path. A string is checked as a string, and is not parsed.
      x-lint-ignore: [open-object, unbounded-string]
    schema:
      description: The schema, in place of schemaPath. It is draft 2020-12 unless $schema names another.
      type: object
      x-lint-ignore: [open-object]
    references:
      description: The other schema files that a $ref names, by relative path or by $id. Nothing is fetched.
      type: array
      items: {type: string, format: path}
      maxItems: 1000
      default: []
    checkFormats: {description: "Whether a format, such as date or email, must hold.", type: boolean, default: true}
    maxErrors: {description: How many errors to list., type: integer, minimum: 1, maximum: 10000, default: 50}
  additionalProperties: false
outputSchema:
  type: object
  properties:
    valid: {type: boolean}
    errorCount: {description: "Of all errors, listed or not.", type: integer, minimum: 0}
    errors:
      type: array
      items:
        type: object
        properties:
          instancePath: {description: A JSON Pointer to the value., type: string}
          schemaPath: {description: A JSON Pointer to the rule. Absent for an error of syntax., type: string}
          message: {description: The middle of a long one is replaced by " … "., type: string}
        required: [instancePath, message]
        additionalProperties: false
  required: [valid, errorCount, errors]
  additionalProperties: false
examples:
  - input: {path: order.json, schemaPath: order.schema.json}
  - input: {data: {age: -1}, schema: {properties: {age: {minimum: 0}}}}
    output:
      valid: false
      errorCount: 1
      errors: [{instancePath: /age, schemaPath: /properties/age/minimum, message: -1 is less than the minimum of 0}]

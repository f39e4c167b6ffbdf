name: tax
version: 1.0.0
description: Calculate a progressive tax on an income from the brackets that you give, in exact decimals. It knows no country's rules.
type: transformer
tags: [tax, money, decimal]
runtime: python>=3.8
protocol: handler
inputSchema:
  type: object
  $defs:
    # Text, because many callers would turn a JSON number into a double on its way here.
    amount: {type: string, pattern: '^[0-9]{1,15}(\.[0-9]{1,6})?$'}
  properties:
    income: {description: "The taxable income, such as 52000.50.", $ref: "#/$defs/amount"}
    brackets:
      description: In rising order. Each rate applies from its amount up to the next one's, and income below the first is free.
      type: array
      minItems: 1
      maxItems: 100
      items:
        type: object
        properties:
          from: {$ref: "#/$defs/amount"}
          percent: {type: string, pattern: '^(100(\.0{1,6})?|[0-9]{1,2}(\.[0-9]{1,6})?)$'}
        required: [from, percent]
        additionalProperties: false
    rounding: {description: Applied once to the total., enum: [half-up, half-even, down, up], default: half-up}
    places: {description: The decimal places of the tax., type: integer, minimum: 0, maximum: 6, default: 2}
  required: [income, brackets]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    tax: {description: The rounded total., type: string}
    net: {description: The income less that., type: string}
    brackets:
      description: The part of the income in each bracket, and its tax before rounding.
      type: array
      items:
        type: object
        properties: {from: {type: string}, percent: {type: string}, taxed: {type: string}, tax: {type: string}}
        required: [from, percent, taxed, tax]
        additionalProperties: false
  required: [tax, net, brackets]
  additionalProperties: false
examples:
  # A made-up schedule.
  - input: {income: "52000.50", brackets: [{from: "10000", percent: "20"}, {from: "50000", percent: "42.5"}]}

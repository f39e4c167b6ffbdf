name: llm-proxy
version: 1.0.0
description: Ask a language model on any OpenAI-compatible server that the user has granted, local ones included. The call's cost is the tokens that it used.
tags: [llm, ai, openai, chat, network]
license: MIT
permissions: [llm-proxy]
runtime: python>=3.8
protocol: handler
timeoutMs: 48000
sideEffects: [network]
sandbox:
  allowedNetwork: true
  optionalSecrets: [LLM_API_KEY]
metrics: {usage.inputTokens: counter, usage.outputTokens: counter}
inputSchema:
  type: object
  properties:
    baseUrl:
      description: What comes before `/chat/completions`, such as `http://localhost:11434/v1`.
      type: string
      pattern: '^https?://[A-Za-z0-9.:\[\]-]+(/[A-Za-z0-9._~%/:@-]*)?$'
      maxLength: 2048
    model: {type: string, minLength: 1, maxLength: 256}
    prompt: {description: "What to ask. With `system` and `messages`, up to a million characters.", type: string, minLength: 1, maxLength: 1000000}
    system: {description: Instructions for the model., type: string, maxLength: 1000000}
    messages:
      description: The conversation before `prompt`.
      type: array
      maxItems: 1000
      items:
        type: object
        properties:
          role: {type: string, enum: [user, assistant]}
          content: {type: string, maxLength: 1000000}
        required: [role, content]
        additionalProperties: false
    maxTokens: {description: "The most to generate, reasoning included.", type: integer, minimum: 1, maximum: 131072, default: 1024}
    temperature: {description: By default the server's., type: number, minimum: 0, maximum: 2}
  required: [baseUrl, model, prompt]
  additionalProperties: false
outputSchema:
  type: object
  properties:
    text: {type: string}
    finishReason: {description: "`stop` for a whole answer, and `length` for one that `maxTokens` cut short.", type: string}
    refusal: {description: "Why the model declined, if it did.", type: string}
    model: {description: As the server names it., type: string}
    usage:
      description: Absent if the server counts no tokens.
      type: object
      properties: {inputTokens: {type: integer, minimum: 0}, outputTokens: {type: integer, minimum: 0}}
      required: [inputTokens, outputTokens]
      additionalProperties: false
  required: [text, finishReason, model]
  additionalProperties: false
examples:
  - input: {baseUrl: "https://llm.example.com/v1", model: small, prompt: Name a colour., maxTokens: 20}

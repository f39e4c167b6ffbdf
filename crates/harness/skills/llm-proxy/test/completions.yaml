- name: an answer and its tokens
  input: {baseUrl: "https://llm.example.com/v1", model: small, prompt: Name a colour., maxTokens: 20}
  secrets: {LLM_API_KEY: mock-key}
  http:
    - request:
        method: POST
        url: https://llm.example.com/v1/chat/completions
        body: {model: small, messages: [{role: user, content: Name a colour.}], max_tokens: 20}
      response:
        status: 200
        body:
          model: small-1
          choices: [{message: {role: assistant, content: Green.}, finish_reason: stop}]
          usage: {prompt_tokens: 11, completion_tokens: 2, total_tokens: 13}
  expect: {output: {text: Green., finishReason: stop, model: small-1, usage: {inputTokens: 11, outputTokens: 2}}}
- name: an account with no credit
  input: {baseUrl: "https://llm.example.com/unpaid/v1", model: small, prompt: Hello}
  http:
    - request: {method: POST, url: "https://llm.example.com/unpaid/v1/chat/completions"}
      response: {status: 429, body: {error: {message: No credit is left., code: insufficient_quota}}}
  expect: {error: {code: QUOTA_EXCEEDED, retryable: false}}

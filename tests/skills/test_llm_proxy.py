import json

from servers import NetworkWorld, Reply

SKILL = "llm-proxy"
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "Grün", "refusal": None}, "finish_reason": "length"}
USAGE = {"prompt_tokens": 21, "completion_tokens": 4, "total_tokens": 25}
COMPLETION = {"object": "chat.completion", "model": "small-1", "choices": [CHOICE], "usage": USAGE}


def error(status, code=None, param=None, **headers):
    return Reply({"error": {"message": "It says why.", "type": "error", "param": param, "code": code}}, status, headers)


def ask(site, **fields):
    return SKILL, {"baseUrl": f"{site.url}/v1/", "model": "small", "prompt": "A colour?", **fields}, *site.grant


class LlmProxy(NetworkWorld):
    def test_lint_cases_and_fuzzing(self):
        self.check(SKILL)

    def test_a_conversation_costs_its_tokens(self):
        site = self.site(lambda request: Reply(COMPLETION), self.certificate())
        earlier = [{"role": "user", "content": "Hallo"}, {"role": "assistant", "content": "Grüß dich"}]
        question = ask(site, system="Be brief.", messages=earlier, temperature=0, maxTokens=4)
        reply = self.reply(*question, *self.secret("LLM_API_KEY", "mock-key", site.host))
        usage = {"inputTokens": 21, "outputTokens": 4}
        self.assertEqual(
            reply["result"], {"text": "Grün", "finishReason": "length", "model": "small-1", "usage": usage}
        )
        self.assertEqual(reply["meta"]["costUsed"], 25)
        [request] = site.requests
        self.assertEqual((request.path, request.headers["Authorization"]), ("/v1/chat/completions", "Bearer mock-key"))
        messages = [{"role": "system", "content": "Be brief."}, *earlier, {"role": "user", "content": "A colour?"}]
        expected = {"model": "small", "messages": messages, "temperature": 0, "max_tokens": 4}
        self.assertEqual(json.loads(request.body), expected)

    def test_a_local_server_needs_a_grant_but_no_key_or_usage(self):
        parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Grün"}]
        site = self.site(lambda request: Reply({"choices": [{**CHOICE, "message": {"content": parts}}]}))
        self.assertEqual(self.call(*ask(site)), {"text": "Grün", "finishReason": "length", "model": "small"})
        self.assert_denied(site.host, *ask(site)[:2])
        self.assertEqual([request.headers["Authorization"] for request in site.requests], [None])

    def test_a_model_that_refuses_max_tokens_is_bounded_too(self):
        unsupported = error(400, "unsupported_parameter", "max_tokens")
        site = self.site(lambda request: unsupported if "max_tokens" in json.loads(request.body) else Reply(COMPLETION))
        self.assertEqual(self.call(*ask(site))["text"], "Grün")
        self.assertEqual(json.loads(site.requests[1].body)["max_completion_tokens"], 1024)

    def test_failures_are_retryable_only_if_the_model_did_not_run(self):
        for reply, code, retryable in [
            (error(401, "invalid_api_key"), "AUTH_FAILED", False),
            (error(400, "context_length_exceeded"), "REQUEST_REFUSED", False),
            (error(503), "SERVICE_UNAVAILABLE", True),
            (Reply("<h1>Gateway Timeout</h1>", 504), "SERVER_ERROR", False),
            (Reply(status=307, headers={"Location": "/elsewhere"}), "REQUEST_REFUSED", False),
            (Reply("<h1>Welcome</h1>"), "BAD_RESPONSE", False),
            (Reply(bytes(5 << 20)), "RESPONSE_TOO_LARGE", False),
            (None, "OUTCOME_UNKNOWN", False),
        ]:
            site = self.site(lambda request, reply=reply: reply)
            self.failure(code, retryable, *ask(site))
            self.assertEqual(len(site.requests), 1)
        site = self.site(lambda request: error(429, "rate_limit_exceeded", **{"Retry-After": 7}))
        limited = self.failure("RATE_LIMIT_EXCEEDED", True, *ask(site))
        self.assertEqual(limited["details"]["retryAfterSeconds"], 7)
        self.assertIn("It says why.", limited["message"])

    def test_too_much_input_is_not_sent(self):
        site = self.site(lambda request: Reply(COMPLETION))
        self.refusal("INPUT_TOO_LARGE", *ask(site, system="a" * 600_000, prompt="b" * 600_000))
        self.assertEqual(site.requests, [])

import base64
import gzip
import json

from servers import NetworkWorld, Reply
from world import address

SKILL = "http-client"


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


class HttpClient(NetworkWorld):
    def test_lint_cases_and_fuzzing(self):
        self.check(SKILL)

    def test_a_post_over_tls_with_a_bound_secret(self):
        site = self.site(lambda request: Reply({"id": 2**63 + 1}, 201), self.certificate())
        given = {
            "url": f"{site.url}/Köln?a=1",
            "method": "POST",
            "query": {"q": "x&y=ü", "tag": [1, True]},
            "headers": {"user-agent": "mine"},
            "jsonBody": {"name": "pen"},
            "auth": {"secret": "API_TOKEN"},
        }
        result = self.call(SKILL, given, *self.secret("API_TOKEN", "mock-token", site.host))
        self.assertEqual((result["status"], result["json"]), (201, {"id": 2**63 + 1}))
        [request] = site.requests
        self.assertEqual(request.target, "/K%C3%B6ln?a=1&q=x%26y%3D%C3%BC&tag=1&tag=true")
        self.assertEqual(json.loads(request.body), {"name": "pen"})
        sent = [request.headers.get_all(name) for name in ("Authorization", "Content-Type", "User-Agent")]
        self.assertEqual(sent, [["Bearer mock-token"], ["application/json"], ["mine"]])
        self.assertIn("--allow-secret API_TOKEN=", self.refusal("SECRET_NOT_GRANTED", SKILL, given, *site.grant))

    def test_bodies_keep_their_meaning(self):
        for body, headers, expected in [
            ("Привет".encode("koi8-r"), {"Content-Type": "text/plain; charset=KOI8-R"}, {"text": "Привет"}),
            (gzip.compress(b"packed"), {"Content-Encoding": "gzip"}, {"text": "packed"}),
            (b"\x89PNG\xff", {"Content-Type": "image/png"}, {"base64": base64.b64encode(b"\x89PNG\xff").decode()}),
            (b"[NaN]", {"Content-Type": "application/json"}, {"text": "[NaN]"}),
        ]:
            reply = Reply(body, 404, headers)
            site = self.site(lambda request, reply=reply: reply)
            result = self.call(SKILL, {"url": site.url}, *site.grant)
            del result["headers"]
            self.assertEqual(result, {"status": 404, "url": site.url, **expected})

    def test_a_redirect_needs_a_grant_and_takes_no_header_elsewhere(self):
        other = self.site(lambda request: Reply("there"))
        site = self.site(lambda request: redirect({"/": "/next", "/next": other.url, "/loop": "/loop"}[request.path]))
        given = {"url": site.url, "headers": {"X-Api-Key": "mock-key"}}
        self.assertEqual(self.call(SKILL, given, *site.grant, *other.grant)["url"], other.url)
        keys = [request.headers["X-Api-Key"] for request in site.requests + other.requests]
        self.assertEqual(keys, ["mock-key", "mock-key", None])
        self.assertEqual(self.call(SKILL, {**given, "method": "POST"}, *site.grant)["status"], 302)
        self.refusal("TOO_MANY_REDIRECTS", SKILL, {"url": f"{site.url}/loop"}, *site.grant)
        self.assert_denied(other.host, SKILL, given, *site.grant)
        self.assertEqual(len(other.requests), 1)

    def test_a_stored_grant_lets_a_call_through(self):
        site = self.site(lambda request: Reply("hello"))
        self.assert_denied(site.host, SKILL, {"url": site.url})
        self.skillcell("grant", address(SKILL), "--yes", *site.grant)
        self.addCleanup(self.skillcell, "revoke", address(SKILL))
        self.assertEqual(
            json.loads(self.skillcell("run", address(SKILL), "--url", site.url))["result"]["text"], "hello"
        )

    def test_the_limit_counts_decompressed_bytes(self):
        # A gibibyte, which is more than the skill's memory.
        bomb = gzip.compress(gzip.compress(bytes(1 << 20)) * 1024)
        replies = {"/": Reply("12345"), "/bomb": Reply(bomb, headers={"Content-Encoding": "gzip, gzip"})}
        site = self.site(lambda request: replies[request.path])
        self.assertEqual(self.call(SKILL, {"url": site.url, "maxBytes": 5}, *site.grant)["text"], "12345")
        self.refusal("RESPONSE_TOO_LARGE", SKILL, {"url": f"{site.url}/bomb"}, *site.grant)

    def test_only_what_is_safe_to_repeat_is_retryable(self):
        cut_short = Reply("half", headers={"Content-Length": 8, "Connection": "close"})
        site = self.site(lambda request: cut_short if request.method == "GET" else None)
        self.failure("CONNECTION_FAILED", True, SKILL, {"url": site.url}, *site.grant)
        self.failure("OUTCOME_UNKNOWN", False, SKILL, {"url": site.url, "method": "POST"}, *site.grant)
        self.assertEqual([request.method for request in site.requests], ["GET", "POST"])
        down = f"localhost:{self.closed_port()}"
        self.failure("CONNECTION_FAILED", True, SKILL, {"url": f"http://{down}", "method": "POST"}, "--allow-net", down)

    def test_an_unknown_certificate_is_refused(self):
        site = self.site(lambda request: Reply(), self.certificate(trusted=False))
        self.failure("TLS_FAILED", False, SKILL, {"url": site.url}, *site.grant)
        self.assertEqual(site.requests, [])

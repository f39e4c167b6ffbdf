import time

from servers import NetworkWorld, Reply

SKILL = "github-pr-summary"
VERDICTS = [("one", "CHANGES_REQUESTED"), ("two", "COMMENTED"), ("one", "APPROVED"), ("one", "COMMENTED")]
REVIEWS = [{"user": {"login": login}, "state": state} for login, state in [*VERDICTS, ("three", "PENDING")]]


def github(files=2, commits=1):
    """Answers as GitHub Enterprise Server documents it, for a repository that was renamed."""
    pull = {
        "title": "Add a dial",
        "body": None,
        "html_url": "https://github.example.com/new/name/pull/7",
        "user": None,
        "state": "open",
        "draft": True,
        "merged": False,
        "base": {"ref": "main"},
        "head": {"ref": "dial"},
        "labels": [{"name": "feature"}],
        "additions": 2 * files,
        "deletions": files,
        "changed_files": files,
        "commits": commits,
    }
    file, commit = (
        {"status": "added", "additions": 2, "deletions": 1},
        {"author": {"name": "A"}, "message": "Do\n\nWhy"},
    )
    lists = {
        "files": [{"filename": f"{at}.c", **file} for at in range(min(files, 3000))],
        "commits": [{"sha": f"{at:040x}", "author": None, "commit": commit} for at in range(min(commits, 250))],
        "reviews": REVIEWS,
    }
    lists["files"][0] |= {"status": "renamed", "previous_filename": "old.c"}

    def respond(request):
        origin = f"https://{request.headers['Host']}"
        if not request.headers["User-Agent"]:
            return Reply("Request forbidden by administrative rules.", 403)
        if request.path.startswith("/api/v3/repos/old/name/"):
            location = origin + request.target.replace("repos/old/name", "repositories/1")
            return Reply({"message": "Moved Permanently"}, 301, {"Location": location})
        if request.path == "/api/v3/repositories/1/pulls/7":
            return Reply(pull)
        items = lists.get(request.path.removeprefix("/api/v3/repositories/1/pulls/7/"))
        if items is None:
            return Reply({"message": "Not Found"}, 404)
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        last = -(-len(items) // size)
        pages = ({"prev": page - 1} if page > 1 else {}) | ({"next": page + 1, "last": last} if page < last else {})
        links = [f'<{origin}{request.path}?per_page={size}&page={to}>; rel="{name}"' for name, to in pages.items()]
        return Reply(items[(page - 1) * size : page * size], headers={"Link": ", ".join(links)} if links else {})

    return respond


def ask(site, number=7):
    return SKILL, {"repository": "old/name", "number": number, "apiBase": f"{site.url}/api/v3"}, *site.grant


class GithubPrSummary(NetworkWorld):
    def test_lint_cases_and_fuzzing(self):
        self.check(SKILL)

    def test_a_summary_with_a_bound_token(self):
        site = self.site(github(), self.certificate())
        lines = {"linesAdded": 2, "linesDeleted": 1}
        expected = {
            "title": "Add a dial",
            "description": "",
            "url": "https://github.example.com/new/name/pull/7",
            "author": "ghost",
            "state": "draft",
            "base": "main",
            "head": "dial",
            "labels": ["feature"],
            "linesAdded": 4,
            "linesDeleted": 2,
            "files": [
                {"path": "0.c", "status": "renamed", "renamedFrom": "old.c", **lines},
                {"path": "1.c", "status": "added", **lines},
            ],
            "filesOmitted": 0,
            "commits": [{"sha": "0" * 40, "author": "A", "subject": "Do"}],
            "commitsOmitted": 0,
            "reviews": {"one": "APPROVED", "two": "COMMENTED"},
        }
        self.assertEqual(self.call(*ask(site), *self.secret("GITHUB_TOKEN", "mock-token", site.host)), expected)
        self.assertEqual({request.headers["Authorization"] for request in site.requests}, {"Bearer mock-token"})
        self.assertIn("GITHUB_TOKEN", self.refusal("NOT_FOUND", *ask(site, 8)))
        self.assert_denied(site.host, *ask(site)[:2])

    def test_every_page_is_read_and_the_caps_are_told(self):
        result = self.call(*ask(self.site(github(files=3200, commits=260), self.certificate())))
        self.assertEqual([file["path"] for file in result["files"]], [f"{at}.c" for at in range(3000)])
        counts = result["filesOmitted"], len(result["commits"]), result["commitsOmitted"], result["linesAdded"]
        self.assertEqual(counts, (200, 250, 10, 6400))

    def test_a_short_rate_limit_is_waited_out(self):
        respond, times = github(), []

        def limited(request):
            times.append(time.monotonic())
            slow_down = Reply({"message": "You have exceeded a secondary rate limit."}, 403, {"Retry-After": 1})
            return slow_down if len(times) == 3 else respond(request)

        self.assertEqual(len(self.call(*ask(self.site(limited, self.certificate())))["files"]), 2)
        self.assertGreaterEqual(times[3] - times[2], 1)

    def test_a_long_rate_limit_says_when_to_try_again(self):
        reset = {"X-RateLimit-Reset": int(time.time()) + 3000}
        for status, message, remaining, seconds in [
            (403, "API rate limit exceeded", 0, range(2400, 3001)),
            (429, "API rate limit exceeded", 0, range(2400, 3001)),
            (403, "You have exceeded a secondary rate limit.", 9, [60]),
        ]:
            reply = Reply({"message": message}, status, {"X-RateLimit-Remaining": remaining, **reset})
            site = self.site(lambda request, reply=reply: reply)
            self.assertIn(
                self.failure("RATE_LIMIT_EXCEEDED", True, *ask(site))["details"]["retryAfterSeconds"], seconds
            )
            self.assertEqual(len(site.requests), 1)
        forbidden = Reply({"message": "Resource not accessible"}, 403, {"X-RateLimit-Remaining": 9, **reset})
        self.failure("AUTH_FAILED", False, *ask(self.site(lambda request: forbidden)))

    def test_it_follows_no_link_away_or_for_ever(self):
        other = self.site(lambda request: Reply({}))
        site = self.site(lambda request: Reply(status=301, headers={"Location": other.url}))
        self.assertIn("points away", self.refusal("BAD_RESPONSE", *ask(site), *other.grant))
        self.assertEqual(other.requests, [])
        site = self.site(lambda request: Reply(status=301, headers={"Location": request.target}))
        self.refusal("RESPONSE_TOO_LARGE", *ask(site))

"""Drives the console in Chromium. With $SCREENSHOTS it leaves pictures in that folder."""

import json
import os
import shutil
import urllib.parse

from playwright.sync_api import expect, sync_playwright
from world import MARKUP, TOKEN, World

expect.set_options(timeout=30_000)


class Console(World):
    def setUp(self) -> None:
        super().setUp()
        routes = {"version": 1, "skills": {"report": {"1.0.0": {"weight": 95}}}}
        self.serve("--routes", self.write("routes.json", json.dumps(routes)))
        chromium = self.enterContext(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        self.addCleanup(browser.close)
        self.page = browser.new_page(viewport={"width": 1200, "height": 900})
        self.complaints: list[str] = []
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", lambda line: "Failed to load" in line.text or self.complaints.append(line.text))

    def look(self, name: str) -> None:
        expect(self.page.locator("img, b")).to_have_count(0)
        self.assertEqual((self.page.title(), self.complaints), ("skillcell", []))
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png")

    def test_the_owner_tries_a_skill_and_sees_what_happened(self) -> None:
        page = self.page
        page.goto(f"http://{self.address}/")
        for token, answer in (("wrong", page.get_by_role("alert")), (TOKEN, page.locator("#calls"))):
            page.get_by_label("Bearer token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(answer).not_to_be_empty()

        page.get_by_role("link", name="Skills").click()
        page.get_by_role("link", name="send-mail").click()
        expect(page.locator("#permissions")).to_contain_text("Not approved yet: reach mail.example.com")
        page.get_by_label("Filter skills").fill("write a rep")
        expect(page.locator("#catalogue li")).to_have_count(1)
        page.locator("#catalogue a").click()
        expect(page.locator(".description")).to_contain_text(MARKUP)
        page.locator("[name=text]").fill(MARKUP)
        page.locator("[name=style]").select_option(label=MARKUP)
        page.locator("[name=count]").fill("12345678901234567891")
        for tags, status in (("[1,", "tags is not JSON"), ("{}", "Failed with 400"), ('["a"]', "Succeeded")):
            page.locator("[name=tags]").fill(tags)
            page.get_by_role("button", name="Run").click()
            expect(page.get_by_role("status")).to_contain_text(status)
        expect(page.locator("#reply")).to_contain_text('"count": 12345678901234567891')
        expect(page.locator("#reply")).to_contain_text("<b>bold</b>")
        self.look("skill")
        page.get_by_role("button", name="Edit as JSON").click()
        page.get_by_label("Input as JSON").fill('{"text": "fail"}')
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#reply")).to_contain_text("EXECUTION_FAILED")

        page.get_by_role("link", name="Activity").click()
        self.make_traffic()
        self.invoke(urllib.parse.quote(MARKUP, safe=""), {})
        expect(page.locator("#calls")).to_contain_text(MARKUP)
        expect(page.locator("#denials")).to_contain_text("approval: net mail.example.com")
        expect(page.locator("#denials")).to_contain_text(f"sandbox: read {self.root}/work/canary")
        expect(page.locator("#totals strong")).to_have_text(["10", "3", "2", "2"])
        for mark in ("#latency circle", "#errors rect.failed"):
            expect(page.locator(mark).first).to_be_visible()
        expect(page.locator("#routes td")).to_contain_text(["report 1.0.0", "95", "closed"])
        self.look("activity")
        page.get_by_label("Filter calls").fill("send-mail")
        expect(page.locator("#calls tr")).to_have_count(2)

        page.goto(f"http://{self.address}/#token={self.skillcell('token', 'create', 'guest').strip()}")
        expect(page.locator("#calls")).to_have_text("No calls.")
        expect(page.locator("#overview")).to_be_hidden()
        self.assertNotIn("token", page.url)

import gzip

from servers import NetworkWorld, Reply

SKILL = "scrape-webpage"
PAGE = """<!doctype html><html><head><title>
  Tea &amp; cake </title><style>p { color: red }</style><script>var a = "<p>no</p>"</script></head>
<body><nav>Home <a href="/">and  away</a></nav><svg><title>icon</title></svg><!-- a note -->
<main><h1>Menu</h1><p>Un<b>break</b>able
  words<br>next&nbsp;line<p hidden>secret<p>last<script>document.write("no")</script>
<template><p>later</p></template><ul><li>one<li>two</ul>
<table><tr><th>Item</th> <th>Size</th><th>Price<tr><td><p>Tea</p><td><p></p><td><div>2 €</div></table>
<pre><code>if x:
    y  = 1

z</code></pre></main></body></html>"""
MAIN = "Menu\nUnbreakable words\nnext\xa0line\nlast\none\ntwo\nItem\tSize\tPrice\nTea\t\t2 €\nif x:\n    y  = 1\n\nz"


def html(body, kind="text/html", **headers):
    return Reply(body, headers={"Content-Type": kind, **headers})


class ScrapeWebpage(NetworkWorld):
    def scrape(self, reply, **fields):
        site = self.site(lambda request: reply)
        return SKILL, {"url": site.url, **fields}, *site.grant

    def test_lint_cases_and_fuzzing(self):
        self.check(SKILL)

    def test_the_text_of_a_compressed_page_behind_a_redirect(self):
        moved = Reply(status=301, headers={"Location": "/menu"})
        page = html(gzip.compress(PAGE.encode()), **{"Content-Encoding": "gzip"})
        site = self.site(lambda request: page if request.path == "/menu" else moved, self.certificate())
        expected = {"url": f"{site.url}/menu", "title": "Tea & cake", "text": f"Home and away\n{MAIN}"}
        self.assertEqual(self.call(SKILL, {"url": site.url}, *site.grant), expected)
        self.assert_denied(site.host, SKILL, {"url": site.url})

    def test_a_selector_reads_each_part_once(self):
        self.assertEqual(self.call(*self.scrape(html(PAGE), selector="main, li"))["text"], MAIN)
        self.assertEqual(self.call(*self.scrape(html(PAGE), selector="code"))["text"], "if x:\n    y  = 1\n\nz")
        self.refusal("NO_MATCH", *self.scrape(html(PAGE), selector="article"))
        self.refusal("INVALID_SELECTOR", *self.scrape(html(PAGE), selector="p["))

    def test_the_declared_charset(self):
        for text, start, encoding, kind in [
            ("日本語", '<meta charset="Shift_JIS">', "shift_jis", "text/html"),
            ("Привет", '<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">', "koi8-r", "text/html"),
            # The header comes before the page's word, and Latin-1 means Windows-1252.
            ("“café” €", '<meta charset="utf-8">', "cp1252", "text/html; charset=ISO-8859-1"),
            ("Zoë", "", "utf-8", "text/html"),
            ("Zoë", "", "utf-16", "text/html; charset=utf-8"),
            ("a <b> é", "", "cp1252", "text/plain; charset=windows-1252"),
        ]:
            self.assertEqual(self.call(*self.scrape(html((start + text).encode(encoding), kind)))["text"], text)

    def test_deep_nesting(self):
        self.assertEqual(self.call(*self.scrape(html("<span>" * 5000 + "deep")))["text"], "deep")

    def test_what_is_no_page_is_refused(self):
        bomb = gzip.compress(bytes(1 << 20)) * 1024
        self.refusal("RESPONSE_TOO_LARGE", *self.scrape(html(bomb, **{"Content-Encoding": "gzip"})))
        self.assertIn("application/pdf", self.refusal("NOT_A_PAGE", *self.scrape(html("%PDF", "application/pdf"))))
        self.failure("HTTP_ERROR", True, *self.scrape(Reply("Back soon", 503)))
        cut_short = html("<p>half", **{"Content-Length": 99, "Connection": "close"})
        self.failure("CONNECTION_FAILED", True, *self.scrape(cut_short))

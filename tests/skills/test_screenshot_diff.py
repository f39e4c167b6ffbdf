from PIL import Image
from servers import NetworkWorld, Reply

SKILL = "screenshot-diff"


def box(x, y, width, height):
    place = f"left: {x}px; top: {y}px; width: {width}px; height: {height}px"
    return f'<div style="position: absolute; background: blue; {place}"></div>'


class ScreenshotDiff(NetworkWorld):
    def pages(self, before, after, **fields):
        def respond(request):
            page = {"/before": before, "/after": after}.get(request.path, "")
            start = '<!doctype html><link rel="icon" href="data:,"><body style="margin: 0">'
            return page if isinstance(page, Reply) else Reply(start + page, headers={"Content-Type": "text/html"})

        site = self.site(respond)
        given = {"before": f"{site.url}/before", "after": f"{site.url}/after", "width": 400, "height": 300}
        return SKILL, given | fields, *site.grant

    def test_lint_cases_and_fuzzing(self):
        # As in the home of someone who uses Chromium.
        reports = self.home / ".config/chromium/Crash Reports"
        reports.mkdir(parents=True)
        (reports / "settings.dat").touch()
        self.check(SKILL, cases=4)

    def test_regions_and_image_of_what_a_script_drew(self):
        elsewhere = self.site(lambda request: Reply())
        same = f'<h1>Title</h1><link rel="stylesheet" href="{elsewhere.url}/a.css">'
        drawn = f"<script>document.write(`{box(200, 150, 100, 50)}{box(10, 280, 5, 3)}`)</script>"
        self.write("difference.png", "an earlier one")
        result = self.reply(*self.pages(same, same + drawn, output="difference.png", overwrite=True))["result"]
        expected = [{"x": 200, "y": 150, "width": 100, "height": 50}, {"x": 10, "y": 280, "width": 5, "height": 3}]
        self.assertEqual((result["regions"], result["regionCount"], result["changedPixels"]), (expected, 2, 5015))
        self.assertTrue(0.9 < result["ssim"] < 0.99, result)
        self.assertEqual((result["failedRequests"], elsewhere.requests), ([f"{elsewhere.url}/a.css"], []))
        with Image.open(self.workspace / "difference.png") as image:
            pixels = image.getpixel((250, 175)), image.getpixel((390, 10))
            self.assertEqual((image.size, *pixels), ((400, 300), (255, 0, 0), (254, 254, 254)))

    def test_the_score_and_tolerance_of_whole_pages_of_two_lengths(self):
        grey = '<div style="height: {0}px; background: rgb({1}, {1}, {1})"></div>'.format
        result = self.call(*self.pages(grey(600, 100), grey(800, 120), fullPage=True, tolerance=20))
        # For two even colours, SSIM is its brightness term alone.
        steady = (0.01 * 255) ** 2
        self.assertAlmostEqual(result["ssim"], (2 * 100 * 120 + steady) / (100**2 + 120**2 + steady) * 600 / 800)
        self.assertEqual(result["regions"], [{"x": 0, "y": 600, "width": 400, "height": 200}])
        with Image.open(result["image"]) as image:
            self.assertEqual(image.size, (400, 800))

    def test_a_host_that_is_not_granted(self):
        elsewhere = self.site(lambda request: Reply())
        skill, given, *grant = self.pages(Reply(status=302, headers={"Location": elsewhere.url}), "")
        self.assert_denied(elsewhere.host, skill, given | {"after": elsewhere.url}, *grant)
        self.assertIn(elsewhere.host, self.reply(skill, given, *grant)["error"]["message"])
        self.assertEqual(elsewhere.requests, [])

    def test_an_error_page_is_not_compared(self):
        self.failure("HTTP_ERROR", False, *self.pages(Reply("Gone", 404), ""))

    def test_an_endless_page_is_refused(self):
        self.refusal("PAGE_TOO_LARGE", *self.pages(box(0, 0, 10, 1_000_000), "", fullPage=True))

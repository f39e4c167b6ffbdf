from PIL import ExifTags, Image, ImageCms, ImageSequence
from world import World

RED, GREEN, BLUE, CLEAR = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (0, 0, 0, 0)


def halves(left, right):
    image = Image.new("RGBA", (80, 40), left)
    image.paste(right, (40, 0, 80, 40))
    return image


class ImageResize(World):
    def resize(self, path, output, **options):
        self.call("image-resize", {"path": path, "output": output} | options)
        return self.enterContext(Image.open(self.workspace / output))

    def assert_colour(self, image, place, colour):
        found = image.convert("RGBA").getpixel(place)
        self.assertLess(max(abs(one - other) for one, other in zip(found, colour)), 12, found)

    def test_contract(self):
        self.check("image-resize")

    def test_a_photo_is_turned_upright_and_loses_its_position(self):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "private"
        halves(RED, BLUE).convert("RGB").save(
            self.workspace / "photo.jpg", exif=exif, comment="private", xmp=b"private"
        )
        for output in ("small.jpg", "small.png"):
            small = self.resize("photo.jpg", output, width=20)
            self.assertEqual((small.size, dict(small.getexif())), ((20, 40), {}))
            self.assert_colour(small, (10, 5), RED)
            self.assertNotIn(b"private", (self.workspace / output).read_bytes())
        kept = self.resize("photo.jpg", "photo.jpg", width=20, keepExif=True, overwrite=True).getexif()
        self.assertEqual(kept.get_ifd(ExifTags.IFD.GPSInfo), {ExifTags.GPS.GPSMapDatum: "private"})
        self.assertNotIn(ExifTags.Base.Orientation, kept)

    def test_transparency_stays_or_becomes_the_background(self):
        halves(RED, CLEAR).quantize().save(self.workspace / "logo.png")
        self.assertEqual(self.resize("logo.png", "logo.webp", width=40).getpixel((35, 10))[3], 0)
        self.assert_colour(self.resize("logo.png", "logo.jpg", width=40, background="#00ff00"), (35, 10), GREEN)

    def test_colours_are_converted_from_their_profile(self):
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
        halves(RED, CLEAR).save(self.workspace / "swapped.png", icc_profile=swapped)
        result = self.resize("swapped.png", "plain.png", width=40)
        self.assert_colour(result, (5, 5), BLUE)
        self.assertEqual((result.getpixel((35, 5))[3], result.info), (0, {}))

    def test_print_colours_and_deep_grey(self):
        Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(self.workspace / "print.jpg")
        self.assert_colour(self.resize("print.jpg", "print.png", width=4), (1, 1), RED)
        Image.new("I;16", (8, 8), 32768).save(self.workspace / "deep.png")
        self.assert_colour(self.resize("deep.png", "deep.jpg", width=4), (1, 1), (128, 128, 128))

    def test_an_animation_keeps_its_frames_times_and_plays(self):
        frames = {"append_images": [halves(CLEAR, BLUE)], "duration": [100, 300], "disposal": 2}
        halves(RED, CLEAR).save(self.workspace / "moving.gif", save_all=True, loop=2, **frames)
        for output, loop in (("small.gif", 2), ("small.webp", 3), ("small.png", 3)):
            with self.subTest(output):
                small = self.resize("moving.gif", output, width=40)
                self.assertEqual(small.info["loop"], loop)
                first, second = (frame.convert("RGBA") for frame in ImageSequence.Iterator(small))
                self.assertEqual([first.info["duration"], second.info["duration"]], [100, 300])
                self.assert_colour(second, (35, 10), BLUE)
                self.assertEqual(second.getpixel((5, 10))[3], 0)
        self.refusal("SEVERAL_FRAMES", "image-resize", {"path": "moving.gif", "output": "still.jpg"})
        self.assert_colour(self.resize("moving.gif", "still.jpg", firstFrame=True), (5, 5), RED)

    def test_a_cut_file_writes_nothing(self):
        Image.effect_noise((200, 200), 50).save(self.workspace / "whole.jpg")
        self.write("cut.jpg", (self.workspace / "whole.jpg").read_bytes()[:3000])
        self.refusal("INVALID_IMAGE", "image-resize", {"path": "cut.jpg", "output": "out.png"})
        self.assertFalse((self.workspace / "out.png").exists())

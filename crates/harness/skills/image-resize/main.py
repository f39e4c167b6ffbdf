"""Resizes an image with Pillow."""

from __future__ import annotations

import io
import os
import struct
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

READ = ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "TIFF", "BMP", "PPM"]
WRITTEN = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".gif": "GIF"}
ORIENTATION = ExifTags.Base.Orientation
MAX_PIXELS = 128_000_000
MAX_WRITTEN_PIXELS = 64_000_000
MAX_FRAMES = 2000
MAX_ANIMATION_PIXELS = 1_000_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses twice this, before it decodes anything.


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def count_frames(image: Image.Image, kind: str, first_only: bool) -> int:
    # The further pictures of a phone's JPEG are previews and depth maps.
    count = 1 if first_only or image.format == "MPO" else getattr(image, "n_frames", 1)
    if count > 1 and (kind == "JPEG" or image.format == "TIFF"):
        raise Failure("SEVERAL_FRAMES", f"only one of the {count} frames or pages would be kept. Set `firstFrame`")
    if count > MAX_FRAMES or count * image.width * image.height > MAX_ANIMATION_PIXELS:
        limit = f"{MAX_FRAMES} frames or {MAX_ANIMATION_PIXELS:,} pixels"
        raise Failure("IMAGE_TOO_LARGE", f"the animation has over {limit}")
    return count


def target_size(width: int, height: int, request: dict[str, Any]) -> tuple[int, int]:
    if request["fit"] != "inside" and "width" in request and "height" in request:
        return int(request["width"]), int(request["height"])
    scales = [request[side] / length for side, length in (("width", width), ("height", height)) if side in request]
    scale = min(scales if request["enlarge"] and scales else [*scales, 1])
    return max(1, round(width * scale)), max(1, round(height * scale))


def upright(image: Image.Image) -> Image.Image:
    """`exif_transpose` also rewrites the EXIF data, which fails on some cameras' tags. So it sees only this one."""
    frame = image.copy()
    frame.info = {key: value for key, value in image.info.items() if key == "transparency"}
    frame.getexif()[ORIENTATION] = image.getexif().get(ORIENTATION, 1)
    ImageOps.exif_transpose(frame, in_place=True)
    return frame


def to_plain_mode(frame: Image.Image) -> Image.Image:
    """Palettes and transparent colours cannot be interpolated, and Pillow would clip 16-bit grey to white."""
    if frame.mode.startswith("I"):
        return frame.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
    if frame.mode == "F":
        raise Failure("UNSUPPORTED_FORMAT", "the image has floating-point samples, whose range is unknown")
    is_grey = frame.mode in ("1", "L", "LA")
    mode = ("L" if is_grey else "RGB") + ("A" if frame.has_transparency_data else "")
    return frame if frame.mode in (mode, "CMYK") else frame.convert(mode)


def to_srgb(frame: Image.Image, profile: bytes | None, logger: Any) -> Image.Image:
    colours = frame.convert(frame.mode.rstrip("A"))
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            colours = ImageCms.profileToProfile(colours, io.BytesIO(profile), srgb, outputMode="RGB") or colours
        except ImageCms.PyCMSError as error:
            logger.warning(f"the colour profile is ignored, as a browser would: {error}")
    if colours.mode == "CMYK" or frame.mode == "LA":
        colours = colours.convert("RGB")
    if frame.mode.endswith("A"):
        colours.putalpha(frame.getchannel("A"))
    colours.info = {}  # Pillow would copy comments and the like into the new file.
    return colours


def resize(image: Image.Image, kind: str, request: dict[str, Any], logger: Any) -> tuple[bytes, dict[str, Any]]:
    count = count_frames(image, kind, request["firstFrame"])
    # Without a count of loops a GIF plays once. Its count is of repeats, where the others' is of plays.
    plays = image.info.get("loop", 1) + (image.format == "GIF" and image.info.get("loop", 0) > 0)
    frames: list[Image.Image] = []
    durations = []
    for index in range(count):
        image.seek(index)
        frame = upright(image)
        if not index:
            original, size = frame.size, target_size(*frame.size, request)
            if size[0] * size[1] * count > MAX_WRITTEN_PIXELS:
                raise Failure("IMAGE_TOO_LARGE", f"the result would have over {MAX_WRITTEN_PIXELS:,} pixels")
        frame = to_plain_mode(frame)
        scale = ImageOps.fit if request["fit"] == "cover" else Image.Image.resize
        frame = to_srgb(scale(frame, size, Image.Resampling.LANCZOS), image.info.get("icc_profile"), logger)
        if kind == "JPEG" and frame.mode == "RGBA":
            frame = Image.alpha_composite(Image.new("RGBA", size, request["background"]), frame).convert("RGB")
        if kind == "GIF" and frame.mode == "RGBA":
            frame.putalpha(frame.getchannel("A").point(lambda alpha: 255 * (alpha > 127)))
        frames.append(frame.convert("RGBA") if count > 1 else frame)
        durations.append(image.info.get("duration", 0))

    options: dict[str, Any] = {"quality": int(request["quality"])}
    if request["keepExif"]:
        options["exif"] = image.getexif()
        options["exif"].pop(ORIENTATION, None)
    if count > 1:
        options |= {"save_all": True, "append_images": frames[1:], "duration": durations, "loop": plays}
        if kind == "GIF":
            options |= {"disposal": 2, "loop": None if plays == 1 else max(0, plays - 1)}
    encoded = io.BytesIO()
    frames[0].save(encoded, kind, **options)
    sizes = {"width": size[0], "height": size[1], "originalWidth": original[0], "originalHeight": original[1]}
    return encoded.getvalue(), {**sizes, "format": kind, "frames": count}


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    path, output = Path(request["path"]), Path(request["output"])
    kind = WRITTEN.get(output.suffix.lower())
    if not kind:
        raise Failure("UNSUPPORTED_FORMAT", f"`output` must end in one of {', '.join(WRITTEN)}")
    for folder in filter(os.path.isdir, (path, output)):
        raise Failure("NOT_A_FILE", f"{folder} is a folder")
    if output.exists() and not request["overwrite"]:
        raise Failure("FILE_EXISTS", f"{output} exists. Set `overwrite` to replace it")
    with path.open("rb") as file:
        try:
            data, result = resize(Image.open(file, formats=READ), kind, request, context.logger)
        except UnidentifiedImageError as error:
            raise Failure("UNSUPPORTED_FORMAT", f"{path} is none of {', '.join(READ)}") from error
        except Image.DecompressionBombError as error:
            raise Failure("IMAGE_TOO_LARGE", f"{path} has over {MAX_PIXELS:,} pixels") from error
        except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
            raise Failure("INVALID_IMAGE", f"{path} is damaged, or cannot be written as {kind}: {error}") from error
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(data)
    return {**result, "size": len(data)}

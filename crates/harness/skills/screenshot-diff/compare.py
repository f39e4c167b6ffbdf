"""Measures and draws the difference between two images."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

WINDOW = 7
# Rows that are scored at once, which bounds the memory.
STRIP = 128
# Changes in neighbouring squares of this size are one region.
SQUARE = 16


class Difference(NamedTuple):
    ssim: float
    changed_pixels: int
    regions: list[dict[str, int]]
    image: Image.Image


def window_means(values: NDArray[Any]) -> NDArray[Any]:
    for _ in range(2):
        count = len(values) - WINDOW + 1
        values = sum((values[at : at + count] for at in range(1, WINDOW)), values[:count]).swapaxes(0, 1)
    return np.asarray(values / WINDOW**2)


def ssim(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Wang et al. (2004) over each colour, with the window and constants that scikit-image has by default."""
    steady_mean, steady_spread, unbiased = (0.01 * 255) ** 2, (0.03 * 255) ** 2, WINDOW**2 / (WINDOW**2 - 1)
    rows, lost = len(first) - WINDOW + 1, 0.0
    for top in range(0, rows, STRIP):
        x, y = (image[top : top + STRIP + WINDOW - 1].astype(np.int32) for image in (first, second))
        if np.array_equal(x, y):
            continue
        mean_x, mean_y = window_means(x), window_means(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance = unbiased * (window_means(x * y) - product)
        variances = unbiased * (window_means(x * x + y * y) - squares)
        brightness = (2 * product + steady_mean) / (squares + steady_mean)
        scores = brightness * (2 * covariance + steady_spread) / (variances + steady_spread)
        lost += float((1 - scores).mean()) * len(scores)
    return 1 - lost / rows


def regions(changed: NDArray[Any]) -> list[dict[str, int]]:
    squares = changed
    for axis in (0, 1):
        squares = np.logical_or.reduceat(squares, np.arange(0, changed.shape[axis], SQUARE), axis)
    left = {(row, column) for row, column in np.argwhere(squares).tolist()}
    boxes = []
    while left:
        group, corners = [left.pop()], []
        for row, column in group:
            near = left & {(row + down, column + across) for down in (-1, 0, 1) for across in (-1, 0, 1)}
            left -= near
            group.extend(near)
            top, start = row * SQUARE, column * SQUARE
            pixels = np.argwhere(changed[top : top + SQUARE, start : start + SQUARE]) + (top, start)
            corners += [pixels.min(axis=0), pixels.max(axis=0)]
        (y, x), (bottom, right) = np.min(corners, axis=0).tolist(), np.max(corners, axis=0).tolist()
        boxes.append({"x": x, "y": y, "width": right - x + 1, "height": bottom - y + 1})
    return sorted(boxes, key=lambda box: (-box["width"] * box["height"], box["y"], box["x"]))


def compare(before: Image.Image, after: Image.Image, tolerance: int) -> Difference:
    (narrow, width), (short, height) = sorted([before.width, after.width]), sorted([before.height, after.height])
    first, second = (np.asarray(image.convert("RGB"))[:short, :narrow] for image in (before, after))
    changed = np.ones((height, width), dtype=bool)
    changed[:short, :narrow] = (np.maximum(first, second) - np.minimum(first, second) > tolerance).any(axis=2)
    boxes = regions(changed)

    image = Image.new("RGB", (width, height))
    image.paste(after.convert("L").point(lambda grey: 191 + grey // 4))
    image.paste((255, 0, 0), mask=Image.fromarray(changed))
    pen = ImageDraw.Draw(image)
    for box in boxes:
        pen.rectangle(
            (box["x"] - 3, box["y"] - 3, box["x"] + box["width"] + 2, box["y"] + box["height"] + 2), None, "red"
        )
    shared = narrow * short / (width * height)
    return Difference(ssim(first, second) * shared, int(changed.sum()), boxes, image)

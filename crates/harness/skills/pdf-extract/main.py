"""Extracts a PDF's text with PDFium, the library that Chromium shows PDFs with."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]

PAGE_OVERHEAD = len('{"number":1000000,"text":},')


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def open_document(path: str, password: str | None) -> pdfium.PdfDocument:
    if os.path.isdir(path):
        raise Failure("NOT_A_FILE", f"{path} is a folder")
    try:
        return pdfium.PdfDocument(open(path, "rb"), password=password, autoclose=True)
    except pdfium.PdfiumError as error:
        if error.err_code != pdfium.raw.FPDF_ERR_PASSWORD:
            raise Failure("INVALID_PDF", f"{path} is not a PDF, or is damaged: {error}") from error
        if password:
            raise Failure("WRONG_PASSWORD", f"that is not the password of {path}") from error
        raise Failure("PASSWORD_REQUIRED", f"{path} is encrypted. Set `password`") from error


def parse_ranges(ranges: str, count: int) -> list[int]:
    numbers: set[int] = set()
    for part in ranges.split(","):
        start, dash, end = part.partition("-")
        first, last = int(start), int(end or count) if dash else int(start)
        if not first <= min(last, count):
            raise Failure("PAGE_NOT_FOUND", f"{part.strip()} names no page: the last is {count}")
        numbers.update(range(first, min(last, count) + 1))
    return sorted(numbers)


def format_ranges(numbers: Iterable[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def read_page(document: pdfium.PdfDocument, number: int) -> tuple[str, bool]:
    """Its text, and whether it shows something but has no text."""
    # What was typed into a form is not part of the page until it is flattened and loaded again.
    page = document[number - 1]
    pdfium.raw.FPDFPage_Flatten(page, pdfium.raw.FLAT_NORMALDISPLAY)
    page.close()
    page = document[number - 1]
    # PDFium joins the lines around a hyphen, and marks its place.
    text = page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "-\n")
    is_picture = not text.strip() and pdfium.raw.FPDFPage_CountObjects(page) > 0
    page.close()
    return text, is_picture


def invoke(request: dict[str, Any]) -> dict[str, Any]:
    path = request["path"]
    document = open_document(path, request.get("password"))
    document.init_forms()
    wanted = parse_ranges(request["pages"], len(document))
    pages: list[dict[str, Any]] = []
    pictures, size = [], 0
    for number in wanted:
        try:
            text, is_picture = read_page(document, number)
        except pdfium.PdfiumError as error:
            raise Failure("INVALID_PDF", f"page {number} of {path} is damaged. Leave it out of `pages`") from error
        size += len(json.dumps(text, ensure_ascii=False).encode()) + PAGE_OVERHEAD
        if pages and size > request["maxBytes"]:
            break
        pages.append({"number": number, "text": text})
        if is_picture:
            pictures.append(number)

    if pictures and len(pages) == len(document) and not any(page["text"].strip() for page in pages):
        raise Failure("NO_TEXT", f"{path} has only pictures, as a scan does. It needs OCR")
    warnings = [f"These pages have only pictures, and need OCR: {format_ranges(pictures)}"] if pictures else []
    if not pdfium.raw.FPDF_DocumentHasValidCrossReferenceTable(document):
        warnings.append("The file is damaged, and was read as far as it could be")
    return {
        "pageCount": len(document),
        "metadata": document.get_metadata_dict(skip_empty=True),
        "pages": pages,
        "nextPages": format_ranges(wanted[len(pages) :]) or None,
        "warnings": warnings,
    }

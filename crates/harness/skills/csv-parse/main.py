"""Reads one page of a CSV file. Every call goes through the whole file, so all pages agree on the columns."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from layout import Failure, Row, find_delimiter, find_header, read_rows, sample, words_over_values

MAX_FILE_BYTES = 256 << 20
MAX_COLUMNS = 16384
SAMPLE_LINES = 2000


def read_lines(path: str, encoding: str) -> Iterator[str]:
    try:
        with open(path, encoding=encoding) as file:
            for line in chain([file.readline().lstrip("\ufeff")], file):
                if "\0" in line:
                    raise UnicodeError("it has zero bytes")
                yield line
    except UnicodeError as error:
        advice = "Set `encoding` to the file's own, such as windows-1252 or utf-16. Save a workbook as CSV first"
        raise Failure("WRONG_ENCODING", f"{path} is not {encoding} text. {advice}") from error


def choose_header(rows: list[Row], number: int | None) -> Row:
    if number == 0 or not rows:
        return Row(0, [], 0)
    header = find_header(rows) if number is None else next((row for row in rows if row.number == number), None)
    if not header:
        raise Failure("HEADER_NOT_FOUND", f"row {number} is empty, or past the end of the file")
    return header


def name_columns(header: Row, filled: set[int]) -> dict[str, int]:
    """Each name with its place. A column with neither a name nor a value is left out."""
    written = {place: cell.strip() for place, cell in enumerate(header.cells) if cell.strip()}
    taken = set(written.values())
    columns: dict[str, int] = {}
    counts: dict[str, int] = {}
    for place in sorted(filled | written.keys()):
        name = wanted = written.get(place, f"column {place + 1}")
        while name in columns or (name in taken and name != written.get(place)):
            counts[wanted] = counts.get(wanted, 1) + 1
            name = f"{wanted} ({counts[wanted]})"
        columns[name] = place
    return columns


class Survey:
    """What one pass learns about all the rows under a header."""

    def __init__(self, header: Row) -> None:
        self.header = header
        self.total = 0
        self.filled: set[int] = set()
        self.irregular: dict[str, list[int]] = {}

    def watch(self, rows: Iterable[Row]) -> Iterator[Row]:
        header = self.header
        nameless = [place for place, cell in enumerate(header.cells[: header.width]) if not cell.strip()]
        for row in rows:
            self.total += 1
            if row.width > MAX_COLUMNS:
                raise Failure("FILE_TOO_LARGE", f"row {row.number} has over {MAX_COLUMNS} cells")
            if nameless or row.width > header.width:
                places = chain(nameless, range(header.width, row.width))
                self.filled.update(place for place in places if place < row.width and row.cells[place].strip())
            if self.total == 1 and 0 < header.number < row.number - 1 and not row.has_values():
                self.note("only words and an empty row above. If it is the header, set `headerRow`", row)
            if 0 < header.width < row.width:
                self.note("more cells than the header has names", row)
            elif len(row.cells) < header.width:
                self.note("fewer cells than the header has names", row)
            elif row.cells == header.cells:
                self.note("the same cells as the header", row)
            yield row

    def note(self, trait: str, row: Row) -> None:
        self.irregular.setdefault(trait, [row.number, 0])[1] += 1

    def warnings(self) -> Iterator[str]:
        if self.header.has_values():
            yield f"The header, row {self.header.number}, has numbers or dates. If it is data, set `headerRow` (0 for none)"
        for trait, (first, count) in self.irregular.items():
            yield f"Row {first} has {trait}" + (f", as do {count - 1} more" if count > 1 else "")


def take(items: Iterable[Any], max_bytes: int) -> Iterator[Any]:
    """As many as fit, and at least one, so that paging always gets on."""
    size = 0
    for index, item in enumerate(items):
        size += len(json.dumps(item, ensure_ascii=False, separators=(",", ":")).encode()) + 1
        if index and size > max_bytes:
            return
        yield item


def invoke(request: dict[str, Any]) -> dict[str, Any]:
    path, quotes = request["path"], request["quotes"]
    # JSON Schema counts 2.0 as an integer.
    offset, limit, max_bytes = (int(request[name]) for name in ("offset", "limit", "maxBytes"))
    if os.path.isdir(path):
        raise Failure("NOT_A_FILE", f"{path} is a folder")
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise Failure("FILE_TOO_LARGE", f"{path} is over {MAX_FILE_BYTES >> 20} MiB")
    csv.field_size_limit(MAX_FILE_BYTES)

    lines = read_lines(path, request["encoding"])
    start = list(islice(lines, SAMPLE_LINES))
    declared = re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n?', start[0], re.IGNORECASE)
    if declared:
        start[0] = "\n"  # It still counts as a row, as in an editor.
    delimiter = request.get("delimiter", "").replace("tab", "\t") or (
        declared[1] if declared else find_delimiter(start)
    )
    first_rows = sample(start, delimiter, quotes=quotes)
    header = choose_header(first_rows, request.get("headerRow"))
    spaced = header.width > 1 and all(cell.startswith(" ") for cell in header.cells[1 : header.width])

    rows = read_rows(chain(start, lines), delimiter, quotes=quotes, strict=True, skipinitialspace=spaced)
    titles = []
    for row in rows if header.number else ():
        if row.number >= header.number:
            header = row
            break
        titles.append(row.cells[: row.width])
    survey = Survey(header)
    if "headerRow" not in request and words_over_values(header, first_rows):
        below = next(row for row in first_rows if row.number > header.number)
        survey.note("a word above a column of numbers or dates. If it is the header, set `headerRow`", below)
    rows = survey.watch(rows)
    kept = list(take((row.cells for row in islice(rows, offset, offset + limit)), max_bytes))
    for _ in rows:
        pass

    columns = name_columns(header, survey.filled)
    records = ({name: cells[place] if place < len(cells) else "" for name, place in columns.items()} for cells in kept)
    page = list(take(records, max_bytes))
    return {
        "columns": list(columns),
        "rows": page,
        "totalRows": survey.total,
        "nextOffset": offset + len(page) if offset + len(page) < survey.total else None,
        "delimiter": delimiter,
        "headerRow": header.number,
        "titleRows": titles,
        "warnings": list(survey.warnings()),
    }

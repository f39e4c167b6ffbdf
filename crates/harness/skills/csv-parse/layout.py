"""Finds a table's delimiter and header from its first rows, and refuses where two readings are plausible."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from statistics import median_high
from typing import Any, NamedTuple

SAMPLE_ROWS = 200
MAX_NOTE_ROWS = 20
NUMBER_OR_DATE = re.compile(r"\W*\d[\d\W]*")
NO_VALUE = {"na", "n/a", "n.a.", "#n/a", "nan", "nil", "none", "null", "\\n", "tbd", "unknown"}
# The sample may end inside one.
QUOTED_CELL = re.compile(r'(?<![^,;\t|\n]) ?"[^"]*(?:""[^"]*)*(?:"(?![^,;\t|\n])|\Z)')


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Row(NamedTuple):
    number: int
    cells: list[str]
    width: int  # Without the empty cells at its end.

    def has_values(self) -> bool:
        return any(map(NUMBER_OR_DATE.fullmatch, self.cells))

    def is_one_cell(self) -> bool:
        return sum(bool(cell.strip()) for cell in self.cells) == 1


def read_rows(lines: Iterable[str], delimiter: str, *, quotes: bool, **dialect: Any) -> Iterator[Row]:
    """The rows that are not empty."""
    number = 0
    reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE, **dialect)
    try:
        for number, cells in enumerate(reader, 1):
            width = len(cells)
            while width and not cells[width - 1].strip():
                width -= 1
            if width:
                yield Row(number, cells, width)
    except csv.Error as error:
        rule = "A cell that starts with a quote must end with one, and double any inside, unless `quotes` is false"
        raise Failure("MALFORMED_CSV", f"row {number + 1}: {error}. {rule}") from error


def sample(lines: list[str], delimiter: str, *, quotes: bool) -> list[Row]:
    return list(islice(read_rows(lines, delimiter, quotes=quotes), SAMPLE_ROWS))


def find_delimiter(lines: list[str]) -> str:
    # The lines inside a cell would count as rows for every delimiter but the true one.
    lines = QUOTED_CELL.sub("text", "".join(lines)).split("\n")
    split = {mark: [row for row in sample(lines, mark, quotes=False) if len(row.cells) > 1] for mark in ",;\t|"}
    most = max(map(len, split.values()))
    likely = [mark for mark, rows in split.items() if 2 * len(rows) > most]
    if len(likely) < 2:
        return likely[0] if likely else ","
    # Decimal commas split every row but the header, so the true delimiter also splits the first row that a rival does.
    firsts = {first_of_table(split[mark]).number for mark in likely}
    fitting = [mark for mark in likely if firsts <= {row.number for row in split[mark]}]
    if len(fitting) != 1:
        marks = " or ".join(map(repr, likely))
        raise Failure("AMBIGUOUS_DELIMITER", f"the cells could be separated by {marks}. Set `delimiter`")
    return fitting[0]


def first_of_table(rows: list[Row]) -> Row:
    """The first row that is as wide as most are."""
    usual = max(2, median_high(row.width for row in rows))
    return next((row for row in rows if row.width >= usual), rows[0])


def find_header(rows: list[Row]) -> Row:
    header = first_below_titles(rows)
    # A title with a second cell, such as `Report,,,Page 1`, or a row of merged cells, leaves the names to a later row.
    below = next((row for row in rows if row.number > header.number and not row.is_one_cell()), header)
    fills_a_gap = any(cell.strip() and not name.strip() for name, cell in zip(header.cells, below.cells))
    if (fills_a_gap and heads_values(below, rows)) or len(words_over_values(header, rows)) > 1:
        raise ambiguous_header(header, below)
    # A block of notes, such as `Account,123`, can look like a table itself.
    for last, row in zip(rows, rows[1:MAX_NOTE_ROWS]):
        wins_a_tie = header.has_values() or heads_values(row, rows)
        is_better = row.width > header.width or (row.width == header.width and wins_a_tie)
        if header.number <= last.number < row.number - 1 and is_better and not row.has_values():
            raise ambiguous_header(header, row)
    return header


def heads_values(row: Row, rows: list[Row]) -> bool:
    """Whether it has only words, and the rows under it have numbers or dates."""
    under = rows[rows.index(row) + 1 :]
    return not row.has_values() and 2 * sum(map(Row.has_values, under)) > len(under)


def words_over_values(header: Row, rows: list[Row]) -> set[str]:
    """What the next row has in place of its columns' numbers or dates. Under a note that fills a row, those are names."""
    row, *under = [row for row in rows if row.number > header.number] or [header]
    if row.has_values():
        return set()
    columns = zip(row.cells, zip_longest(*(other.cells for other in under), fillvalue=""))
    filled = ((word.strip().lower(), [cell for cell in cells if cell.strip()]) for word, cells in columns)
    dense = ((word, cells) for word, cells in filled if 2 * len(cells) > len(under))
    words = {word for word, cells in dense if all(map(NUMBER_OR_DATE.fullmatch, cells))}
    return {word for word in words - NO_VALUE if word[:1].isalpha()}


def first_below_titles(rows: list[Row]) -> Row:
    full = first_of_table(rows)
    above = rows[: rows.index(full)]
    if not above:
        return full
    last = above[-1]
    is_set_apart = full.number > last.number + 1
    if len(above) == 1 and not (is_set_apart or last.is_one_cell() or last.has_values()) and full.has_values():
        return last  # Its last columns have no name.
    # A spreadsheet pads a title with delimiters. Without them, it may head one column whose cells have a comma.
    has_columns = len(last.cells) > 1 or full.width > 2 or heads_values(full, rows)
    is_title = (last.is_one_cell() or last.has_values()) and has_columns
    is_table = median_high(len(row.cells) for row in rows[len(above) + 1 :] or rows) > 1
    if is_table and (is_set_apart or (is_title and not full.has_values())):
        return full
    raise ambiguous_header(next((row for row in above if not row.is_one_cell()), above[0]), full)


def ambiguous_header(first: Row, second: Row) -> Failure:
    either = " or ".join(f"row {row.number} ({str(row.cells[: row.width])[1:-1][:100]})" for row in (first, second))
    advice = "Set `headerRow`, and for a file of one column a `delimiter` that it does not contain"
    return Failure("AMBIGUOUS_HEADER", f"the header could be {either}. {advice}")

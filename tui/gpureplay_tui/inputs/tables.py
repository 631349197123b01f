"""Reads a CSV file of numbers, however a spreadsheet or a person wrote it."""

import csv
import math
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gpureplay import Buffer, InputError
from gpureplay.files import read_text
from gpureplay.replayer.arrays import Array
from gpureplay.text import count, format_shape
from gpureplay_tui.inputs.numerals import AmbiguousCellError, CellError, is_number, read_numbers

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " "}
"""The suffixes of tables. We write these delimiters, and read any."""

_ONE_COLUMN = "\n"
_MOST_TITLES = 20
_MISSING = re.compile(r"#[A-Z/0]+[!?]|#?n/?a\b|null\b", re.IGNORECASE)
"""What a spreadsheet writes in place of a number. It is neither a comment nor a title."""

Lines: TypeAlias = list[tuple[int, str]]
Rows: TypeAlias = list[tuple[int, list[str]]]


def read_table(path: Path, buffer: Buffer, *, shaped: bool) -> Array:
    """A table's numbers, in the buffer's shape if `shaped`. Otherwise they need not fill it.

    A comma or a space may part cells or lie inside a number, so the buffer's size decides.
    """
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path).replace("\N{MINUS SIGN}", "-").split("\n"), 1)
        if line.strip(" \t,;|\x1a") and not _is_comment(line.lstrip())
    ]
    size = (buffer.tensor_size if shaped else buffer.size) // np.dtype(buffer.dtype).itemsize
    tables: list[Array] = []
    errors: list[InputError] = []
    for delimiter in _likely_delimiters(lines):
        try:
            table = _parse(path, lines, delimiter, size)
            _check_exact(path, table, buffer)
            if shaped:
                return _fit(path, table, buffer)
        except InputError as error:
            errors.append(error)
            continue
        if table.size == size:
            return table
        # Between whole numbers, a plain space is far likelier to part them than to group digits.
        if delimiter != _ONE_COLUMN or not tables or not lines[-1][1].isascii():
            tables.append(table)
    ambiguous = [error for error in errors if isinstance(error.__cause__, AmbiguousCellError)]
    if ambiguous or not tables:
        raise (ambiguous or errors)[0]
    if len(sizes := sorted({table.size for table in tables})) > 1:
        raise InputError(
            f"{path} may hold {sizes[0]:,} or {sizes[-1]:,} values, since its commas or spaces "
            "may lie inside numbers; part the cells with semicolons, or write decimal points"
        )
    return tables[0]


def _check_exact(path: Path, table: Array, buffer: Buffer) -> None:
    if buffer.dtype.endswith("int64") and (abs(table) >= 2**53).any():
        raise InputError(f"{path} has a number too long to read exactly; supply a .npy file")


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "```")) and not _MISSING.match(line)


def _likely_delimiters(lines: Lines) -> list[str]:
    """The delimiters to try, likeliest first. A space stands for any white space."""
    last = next((line for _, line in reversed(lines) if re.search(r"\d", line)), "")
    if certain := next((delimiter for delimiter in ";\t|" if delimiter in last), None):
        return [certain]
    if "," not in last:
        return [" ", _ONE_COLUMN]
    for _, line in lines[:_MOST_TITLES]:
        cells = _split(line, ",")
        if len(cells) > 1 and ", " not in line and not any(map(_has_number, cells)):
            return [","]  # A header, such as "index,value".
    return [",", " ", _ONE_COLUMN]


def _has_number(text: str) -> bool:
    return any(map(is_number, text.split()))


def _parse(path: Path, lines: Lines, delimiter: str, size: int) -> Array:
    rows = _drop_titles([(number, _split(line, delimiter)) for number, line in lines], size)
    if not rows:
        raise InputError(f"{path} holds no numbers")
    try:
        values = read_numbers([c for _, row in rows for c in row], semicolons=delimiter == ";")
    except CellError as error:
        line = [number for number, row in rows for _ in row][error.index]
        raise InputError(f"{path}, line {line}: {error}") from error
    width = len(rows[0][1])
    for number, row in rows:
        if len(row) != width:
            found = count(len(row), "value")
            raise InputError(f"{path}, line {number}: {found}, but the first row has {width}")
    return np.array(values).reshape(-1, width)


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip("\"'") for cell in line.split()]
    if delimiter == _ONE_COLUMN:
        return [line.strip("\"'")]
    try:
        cells = next(
            csv.reader([line.strip(delimiter)], delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error:
        return [line]
    return [cell.strip().strip("'") for cell in cells]


def _drop_titles(rows: Rows, size: int) -> Rows:
    """Drop the titles: rows with words above the data, or a lone number above a whole table.

    One that looks like the data, with a word among numbers, stays to be reported, unless the
    table is whole without it.
    """
    width = len(rows[-1][1]) if rows else 0
    values_below = sum(len(row) for _, row in rows)
    first = None
    for index, (_, row) in enumerate(rows):
        looks_like_data = [is_number(c) or bool(_MISSING.fullmatch(c)) for c in row if c]
        lone = len(row) == 1 < width
        if looks_like_data and all(looks_like_data) and not lone:
            return rows[index if first is None or values_below == size else first :]
        if first is None and any(looks_like_data) and (lone or len(row) == width):
            first = index
        values_below -= len(row)
    return rows[first:] if first is not None else []


def _fit(path: Path, table: Array, buffer: Buffer) -> Array:
    """Reshape a table for a buffer. Unless one is a vector, its rows must be whole dimensions."""
    shape, size = buffer.tensor_shape, math.prod(buffer.tensor_shape)
    widths = {math.prod(shape[axis:]) for axis in range(len(shape) + 1)}
    if table.size != size or not (size in shape or table.shape[1] in widths):
        values = count(size, "value")
        expected = values if len(shape) < 2 else f"{format_shape(shape)} ({values})"
        raise InputError(
            f"{path} has {count(len(table), 'row')} of {count(table.shape[1], 'value')}, "
            f"but '{buffer.name}' expects {expected}"
        )
    return table.reshape(shape)

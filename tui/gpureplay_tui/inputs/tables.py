"""Reads a CSV file of numbers, however a spreadsheet or a person wrote it."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from gpureplay import Buffer, InputError
from gpureplay.files import read_text
from gpureplay.replayer.arrays import Array
from gpureplay.text import count, format_shape

_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path, buffer: Buffer | None) -> Array:
    """Rows without any number above the data are titles. The rest must be all numbers."""
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path).replace("\N{MINUS SIGN}", "-").split("\n"), 1)
        if line.strip(" \t,;|\x1a") and not line.lstrip().startswith(("#", "```"))
    ]
    last = next((line for _, line in reversed(lines) if re.search(r"\d", line)), "")
    delimiter = next((d for d in ";\t|," if d in last), None)
    cells = [(number, _split(line, delimiter)) for number, line in lines]
    while cells and not any(_NUMBER.fullmatch(cell.replace(",", ".")) for cell in cells[0][1]):
        del cells[0]
    if not cells:
        raise InputError(f"{path} holds no numbers")
    commas = [cell for _, row in cells for cell in row if "," in cell]
    if commas and all(_THOUSANDS.fullmatch(cell) for cell in commas):
        raise InputError(
            f"{path}: the comma in '{commas[0]}' may mark decimals or thousands; "
            "write decimals with a point, and no thousands"
        )
    rows = [[_number(cell, f"{path}, line {number}") for cell in row] for number, row in cells]
    for (number, _), row in zip(cells, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{path}, line {number}: {len(row)} values, but the first row has {len(rows[0])}"
            )
    table = np.array(rows)
    return table if buffer is None or buffer.shape is None else _fit(path, table, buffer)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip("\"'") for cell in line.split()]
    try:
        cells = next(
            csv.reader([line.strip(delimiter)], delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error:
        return [line]
    return [cell.strip().strip("'") for cell in cells]


def _number(cell: str, place: str) -> float:
    text = cell.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        found = f"'{cell[:30]}'" if cell else "an empty cell"
        raise InputError(f"{place}: expected a number, but found {found}")
    return float(text)


def _fit(path: Path, table: Array, buffer: Buffer) -> Array:
    """The rows must split the tensor between two of its dimensions, unless either is a vector."""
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

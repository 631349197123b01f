"""Reads a CSV file of numbers, however a spreadsheet or a person wrote it."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from gpureplay import Buffer, InputError
from gpureplay.files import read_text
from gpureplay.replayer.arrays import Array
from gpureplay.text import format_shape

_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path, buffer: Buffer | None) -> Array:
    """Rows without any number above the data are titles. The rest must be all numbers."""
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path).replace("\N{MINUS SIGN}", "-").split("\n"), 1)
        if line.strip(" \t,;|\x1a") and not line.lstrip().startswith("#")
    ]
    delimiter = next((d for d in ";\t|," if lines and d in lines[-1][1]), None)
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
    """The rows must split the tensor between two of its dimensions, or be one row or column."""
    shape = buffer.tensor_shape
    widths = {math.prod(shape[axis:]) for axis in range(len(shape) + 1)}
    if table.size != math.prod(shape) or table.shape[1] not in widths:
        raise InputError(
            f"{path} has {table.shape[0]} rows of {table.shape[1]} values, but '{buffer.name}' "
            f"expects {format_shape(shape)} ({math.prod(shape):,} values)"
        )
    return table.reshape(shape)

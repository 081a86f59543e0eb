"""Parsing the rows of a CSV file in blocks, so that only the parsed values stay in memory."""

import csv
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.errors import InputError

_LOG = logging.getLogger(__name__)

NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_UNIT_SUFFIX_PATTERN = re.compile(r"\s*[(\[](m|s|rad)[)\]]$")
_THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TOTAL_LABEL_PATTERN = re.compile(r"\s*((grand |sub-?)?totals?|sum):?\s*", re.IGNORECASE)
_BLOCK_SIZE = 1 << 18  # approximate size of a block [characters]


class _RowBlock(NamedTuple):
    """The parsed rows of one block."""

    line_numbers: Ints
    """(rows,) line numbers in the file."""
    label_indices: Ints
    """(rows,) indices into the file's distinct labels."""
    numbers: list[Floats]
    """One (rows,) array per numeric column; NaN where a cell is not a number."""


class _Cell(NamedTuple):
    """A cell that an error message may have to quote."""

    line_number: int
    text: str


class RowReader:
    """Reads the columns `column_names` of one file: the first as labels, the others as numbers."""

    def __init__(
        self, path: Path, header: list[str], delimiter: str, column_names: list[str]
    ) -> None:
        self._path = path
        self._header = header
        self._delimiter = delimiter
        self._label_column = column_names[0]
        self._numeric_columns = column_names[1:]
        self._column_indices = [header.index(name) for name in column_names]
        self._label_indices: dict[str, int] = defaultdict(count().__next__)  # by first occurrence
        # State for the checks that can run only after the whole file is read.
        self._non_empty_columns: set[str] = set()
        self._first_invalid_cells: dict[str, _Cell] = {}  # by column
        self._first_comma_cell: _Cell | None = None
        self._has_decimal_points = False
        # Spreadsheets delimit with semicolons in locales where the comma is the decimal mark.
        self._commas_may_group_thousands = delimiter != ";"

    def read_rows(
        self, file: TextIO, line_number: int, optional_columns: Sequence[str]
    ) -> tuple[list[str], dict[str, Floats | Ints], Ints]:
        """Return the labels, columns and line numbers of a `Table`.

        `file` must be positioned after line `line_number`, the header. Any of the
        `optional_columns` that is entirely blank is omitted.
        """
        blocks = []
        while lines := file.readlines(_BLOCK_SIZE):
            block = self._parse_simple_block(lines, line_number)
            line_count = len(lines)
            if block is None:
                block, line_count = self._parse_general_block(lines, file, line_number)
            blocks.append(block)
            line_number += line_count
        if not self._label_indices:
            raise InputError(f"{self._path}: has no rows below its header; expected at least one")

        line_numbers = np.concatenate([block.line_numbers for block in blocks])
        label_indices = np.concatenate([block.label_indices for block in blocks])
        if "" in self._label_indices:
            first_blank_row = np.argmax(label_indices == self._label_indices[""])
            raise make_line_error(
                self._path,
                line_numbers[first_blank_row],
                f"{self._label_column} is blank; expected a value in every row",
            )
        self._check_commas()
        columns = {self._label_column: label_indices}
        for index, name in enumerate(self._numeric_columns):
            if name in optional_columns and name not in self._non_empty_columns:
                continue
            if cell := self._first_invalid_cells.get(name):
                problem = f"{name} is '{cell.text:.40}'; expected a finite number"
                raise make_line_error(self._path, cell.line_number, problem)
            columns[name] = np.concatenate([block.numbers[index] for block in blocks])
        return list(self._label_indices), columns, line_numbers

    def _parse_simple_block(self, lines: list[str], line_number: int) -> _RowBlock | None:
        """Parse the `lines` after `line_number` with NumPy, or return None if any is irregular.

        This is several times as fast as `_parse_general_block`.
        """
        text = "".join(lines)
        if '"' in text or text.isspace() or not self._header[-1]:
            return None
        dtype = [
            (str(index), float if index in self._column_indices[1:] else object)
            for index in range(len(self._header))
        ]
        try:
            rows = np.loadtxt(lines, dtype, comments=None, delimiter=self._delimiter, ndmin=1)
        except ValueError:
            return None
        labels, *numbers = (rows[str(index)].copy() for index in self._column_indices)
        has_irregular_label = any(
            not label or _TOTAL_LABEL_PATTERN.fullmatch(label) for label in set(labels)
        )
        if has_irregular_label or len(rows) != len(lines) or not np.isfinite(numbers).all():
            return None
        self._non_empty_columns.update(self._numeric_columns)
        self._has_decimal_points |= "." in text
        line_numbers = line_number + 1 + np.arange(len(lines))
        return _RowBlock(line_numbers, self._encode_labels(labels), numbers)

    def _parse_general_block(
        self, lines: list[str], file: TextIO, line_number: int
    ) -> tuple[_RowBlock, int]:
        """Parse the `lines` after `line_number`. Return the block and the number of lines consumed.

        A quoted cell may continue past `lines`; its remaining lines are read from `file`.
        """
        column_count = max(index for index, name in enumerate(self._header) if name) + 1
        reader = csv.reader(
            chain(lines, file), delimiter=self._delimiter, skipinitialspace=True, strict=True
        )
        rows, line_numbers = [], []
        while reader.line_num < len(lines):
            row = next(reader)
            is_blank = not "".join(row).strip()
            if is_blank or (row[0].startswith("#") and len(row) != len(self._header)):
                continue
            row += [""] * (column_count - len(row))
            label = row[self._column_indices[0]]
            row_line_number = line_number + reader.line_num
            if label.lower() == self._label_column and self._is_header(row):
                continue  # concatenated files repeat the header
            if _TOTAL_LABEL_PATTERN.fullmatch(label):
                _LOG.warning(
                    "%s, line %d: '%s' is skipped as a row of totals; rename it if it is data",
                    self._path,
                    row_line_number,
                    label.strip(),
                )
                continue
            if "".join(row[column_count:]).strip():
                raise make_line_error(
                    self._path,
                    row_line_number,
                    f"has {len(row)} values under {column_count} columns; "
                    "use decimal points, and quote text that contains the delimiter",
                )
            rows.append(row)
            line_numbers.append(row_line_number)
        labels, *columns = ([row[index].strip() for row in rows] for index in self._column_indices)
        numbers = [
            self._parse_numbers(name, cells, line_numbers)
            for name, cells in zip(self._numeric_columns, columns, strict=True)
        ]
        block = _RowBlock(np.array(line_numbers, int), self._encode_labels(labels), numbers)
        return block, reader.line_num

    def _is_header(self, row: list[str]) -> bool:
        return [normalise_column_name(cell) for cell in row] == self._header

    def _encode_labels(self, labels: Iterable[str]) -> Ints:
        """Return the index of each label. A new label gets the next unused index."""
        return np.fromiter(map(self._label_indices.__getitem__, map(str.strip, labels)), np.int32)

    def _parse_numbers(self, column: str, cells: list[str], line_numbers: list[int]) -> Floats:
        """Parse `cells` that use decimal points or decimal commas. An invalid cell becomes NaN."""
        if any(cells):
            self._non_empty_columns.add(column)
        self._has_decimal_points |= "." in "".join(cells)
        comma_rows = [row for row, cell in enumerate(cells) if "," in cell]
        if comma_rows:
            if self._first_comma_cell is None:
                self._first_comma_cell = _Cell(line_numbers[comma_rows[0]], cells[comma_rows[0]])
            self._commas_may_group_thousands &= all(
                _THOUSANDS_PATTERN.fullmatch(cells[row]) for row in comma_rows
            )
        texts = [cell.replace(",", ".").replace("−", "-") for cell in cells]
        try:
            numbers = np.array(texts, float)
        except ValueError:
            numbers = np.array(
                [float(text) if NUMBER_PATTERN.fullmatch(text) else math.nan for text in texts]
            )
        invalid_rows = np.flatnonzero(~np.isfinite(numbers))
        if len(invalid_rows):
            row = invalid_rows[0]
            self._first_invalid_cells.setdefault(column, _Cell(line_numbers[row], cells[row]))
        return numbers

    def _check_commas(self) -> None:
        """Raise an `InputError` if the commas in the file's numbers are ambiguous."""
        cell = self._first_comma_cell
        if cell and (self._has_decimal_points or self._commas_may_group_thousands):
            raise make_line_error(
                self._path,
                cell.line_number,
                f"the comma in '{cell.text:.40}' could mark decimals or thousands; "
                "write every number with a decimal point and no thousands separator",
            )


def normalise_column_name(cell: str) -> str:
    """Return a header `cell` in lower snake case, without a unit suffix such as `[m]`."""
    return re.sub(r"[\s-]+", "_", _UNIT_SUFFIX_PATTERN.sub("", cell.strip().lower()))


def make_line_error(path: Path, line_number: int, problem: str) -> InputError:
    """Return an error that reports `problem` at `line_number` of `path`."""
    return InputError(f"{path}, line {line_number}: {problem}")

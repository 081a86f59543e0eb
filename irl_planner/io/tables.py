"""Reading and writing CSV files, in the dialects that spreadsheets and editors produce."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError
from irl_planner.core.limits import TABLE_BYTES
from irl_planner.io.table_rows import (
    NUMBER_PATTERN,
    RowReader,
    make_line_error,
    normalise_column_name,
)

QUERY_COLUMNS = ("id", "start_x", "start_y", "goal_x", "goal_y")
_DELIMITERS = ",;\t| "  # in the order in which they are tried
_MAX_HEADER_LINE_NUMBER = 50  # titles and comments may precede the header
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # that make a spreadsheet evaluate a cell
_DECIMAL_PLACES = 6  # of written floats


@dataclass(frozen=True)
class Table:
    """The requested columns of a CSV file: one of labels, and the others of finite numbers."""

    path: Path
    labels: list[str]
    """The distinct labels, in order of first occurrence."""
    columns: dict[str, NDArray[Any]]
    """(rows,) arrays by column name: indices into `labels` for the first, else numbers."""
    line_numbers: Ints
    """(rows,) each row's line number in the file, for messages."""

    def get_labels(self, column: str) -> list[str]:
        """Return each row's label. `column` is the name of the label column."""
        return [self.labels[index] for index in self.columns[column].tolist()]

    def get_numbers(self, *columns: str) -> Floats:
        """Return the numeric `columns` as a (rows, len(columns)) array."""
        return np.column_stack([self.columns[column] for column in columns])

    def make_row_error(self, row: int, problem: str) -> InputError:
        """Return an error that reports `problem` at the line of the row with index `row`."""
        return make_line_error(self.path, self.line_numbers[row], problem)


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read the named columns of the CSV file at `path`, in any order and letter case.

    Title lines, blank rows, comments and rows of totals are skipped.

    Args:
        path: A UTF-8 file.
        required: Names of the columns that must exist. The first contains the labels.
        optional: Names of numeric columns that are read if they exist and are not entirely blank.

    Raises:
        InputError: The file cannot be read, a required column is missing or a cell is invalid.
    """
    try:
        TABLE_BYTES.check_amount(path.stat().st_size, path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            header_line_number, delimiter, header = _find_header(
                islice(file, _MAX_HEADER_LINE_NUMBER), required, path
            )
            column_names = [name for name in (*required, *optional) if name in header]
            if duplicates := [name for name in column_names if header.count(name) > 1]:
                raise InputError(f"{path}: has two columns named '{duplicates[0]}'; remove one")
            reader = RowReader(path, header, delimiter, column_names)
            labels, columns, line_numbers = reader.read_rows(file, header_line_number, optional)
            return Table(path, labels, columns, line_numbers)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(f"{path}: is not valid CSV ({error}); check its quotes") from None


def read_queries(path: str | Path) -> list[tuple[str, Floats, Floats]]:
    """Return the id, the (2,) start [m] and the (2,) goal [m] of each query in the file `path`."""
    table = read_table(Path(path), QUERY_COLUMNS)
    query_ids = table.get_labels("id")
    first_rows: dict[str, int] = {}
    for row, query_id in enumerate(query_ids):
        first_row = first_rows.setdefault(query_id, row)
        if first_row != row:
            raise table.make_row_error(
                row,
                f"id '{query_id}' is also on line {table.line_numbers[first_row]}; "
                "ids must be unique",
            )
    starts = table.get_numbers("start_x", "start_y")
    goals = table.get_numbers("goal_x", "goal_y")
    return list(zip(query_ids, starts, goals, strict=True))


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `header` and `rows` atomically to the CSV file `path`.

    Floats are rounded to six decimal places, and text that a spreadsheet would evaluate as a
    formula is escaped. A row that contains (N,) arrays expands to N rows, which repeat its scalars.
    """
    with write_atomically(Path(path)) as file:
        text_file = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            writer = csv.writer(text_file, lineterminator="\n")
            writer.writerow(header)
            for row in rows:
                writer.writerows(_expand_row(row))
        finally:
            text_file.detach()  # or else the wrapper would close `file`


def _expand_row(row: Sequence[Any]) -> Iterator[Sequence[Any]]:
    row_count = next((len(value) for value in row if isinstance(value, np.ndarray)), 1)
    columns = (
        value.round(_DECIMAL_PLACES).tolist()
        if isinstance(value, np.ndarray)
        else repeat(_format_cell(value), row_count)
        for value in row
    )
    return zip(*columns, strict=True)


def _format_cell(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return round(float(value), _DECIMAL_PLACES)
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return value if NUMBER_PATTERN.fullmatch(value) else f"'{value}"
    return value


def _find_header(
    lines: Iterable[str], required: Sequence[str], path: Path
) -> tuple[int, str, list[str]]:
    """Return the number, delimiter and column names of the first line that has all `required`."""
    required_names = set(required)
    best_header: list[str] = []  # the one with the most required names, for the error message
    for line_number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True))
            header = [normalise_column_name(cell) for cell in cells]
            match_count = len(required_names.intersection(header))
            if match_count == len(required_names):
                return line_number, delimiter, header
            if not best_header or match_count > len(required_names.intersection(best_header)):
                best_header = header
    if not best_header:
        raise InputError(f"{path}: is empty; expected the header {','.join(required)} and rows")
    missing_names = ", ".join(name for name in required if name not in best_header)
    raise InputError(
        f"{path}: has no column {missing_names} (found {','.join(best_header)!r:.80}); "
        f"expected a header with {','.join(required)}"
    )

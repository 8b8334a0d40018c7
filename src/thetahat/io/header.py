"""What stands above a table's data: comments, titles, the columns' names and their units."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from thetahat.io.cells import (
    CENSORED,
    FLAG_PAIRS,
    FLAGS,
    MISSING_NUMBERS,
    NOT_DETECTED,
    SPREADSHEET_ERROR,
    Notation,
    is_number,
    is_reading,
    is_value,
)
from thetahat.io.options import ReadError, Reading

HEAD_ROWS = 200
MOST_COMMENTS = 10_000  # above a header

Row = Sequence[str]
Rows = Sequence[Row]

# A measurement gone wrong, such as <0.5, 1.5x or 12 kg, as opposed to a name such as 2020 sales.
_MEASUREMENT = re.compile(
    rf"[<>≤≥~].*|[\W\d]*|[-+]?\d+[.,]\d.*|[-+]?\d+ ?\w{{1,2}}|{SPREADSHEET_ERROR}|{NOT_DETECTED}|(?i:none)"
)
_YEAR = re.compile(r"(19|20)\d\d")
_RULE = re.compile(r":?[-=_]{3,}[-=_+: ]*")
_RDB_FORMAT = re.compile(r"\d*[sdn]")  # a column's width and type, in the files of the US Geological Survey
_UNIT = re.compile(
    r"[(\[](?![\W\d]*\d\W*$).*[)\]]|(?![Nn]/[AaDd]$)[^\d\s#]\S*[/^²³].*|1/\w+|°.*|[%‰$€£Ω]|[nuµμmcdhkMG]?(?:m|g|s|L|l|Pa|N|J|W|Wh|V|Hz|mol|bar)[23]?"
    r"|deg ?\w?|K|h|hrs?|min|sec|yrs?|in|ft|mi|nmi|lbs?|oz|mph|kph|kts?|psi|pp[mbt]|cfs|rpm|dB|mmHg|USD|EUR|GBP"
)
# These could as well be the names of columns.
_UNIT_WORD = re.compile(
    r"(?i)(?:second|minute|hour|day|week|month|year|cycle|count|unit|(?:milli|centi|kilo)?(?:met(?:er|re)|gram)|mile"
    r"|degree|lit(?:er|re)|dollar|euro|knot|tonne)s?|percent|inches|feet|celsius|text|mo|dy|mn|[-–]"
)
_DECLARED_MISSING = re.compile(r"(?im)^\W*missing(?: values?| data)?\s*[:=]\s*(-?\d+(?:\.\d+)?)\s*$")
_DECLARED_MARK = re.compile(r"(?i)(?:estimated|provisional|sensor)\b[^.\n]* marked (?:with|by) (?:an? )?([*#$])")


@dataclass
class Header:
    """`row` is the file's number for the row of `names`, if there is one, and `start` the index of the first data."""

    names: list[str]
    row: int | None
    start: int
    # The other rows above the data, by their numbers.
    others: dict[int, Row] = field(default_factory=dict)
    # Whether the names could as well be a first row of labels.
    is_doubtful: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def is_rdb(self) -> bool:
        return _is_rdb_format(self.others.get((self.row or 0) + 1, ()))

    def notation(self, options: Reading, likely: str | None = ".") -> Notation:
        """With the codes that the text above the table declares, as weather services' files do."""
        text = "\n".join(" ".join(row) for row in self.others.values())
        missing = (*options.missing, *_DECLARED_MISSING.findall(text))
        return Notation(options.decimal, likely, missing, options.ignore_marks + "".join(_DECLARED_MARK.findall(text)))


def is_name(cell: str) -> bool:
    """Whether a cell could head a column of numbers."""
    return not (is_value(cell) or _MEASUREMENT.fullmatch(cell))


def is_rule(row: Row) -> bool:
    """Whether a row is a line drawn across the table."""
    return any(row) and all(_RULE.fullmatch(cell) for cell in row if cell)


def is_comment(start: str, mark: str) -> bool:
    """Whether a line, or a row's first cell, begins with a mark that is not that of an error such as #N/A."""
    return bool(mark) and f"{start.strip()} ".startswith(mark) and not re.match(SPREADSHEET_ERROR, start)


def comment_mark(starts: Iterable[str], options: Reading) -> str:
    """How comments begin among lines, or first cells. Where the data begin as #12 does, a comment needs a space too."""
    if options.comment is not None:
        return options.comment
    used = [start for start in starts if start.strip() and not is_comment(start, "# ")]
    is_data_marked = all(is_comment(start, "#") for start in used[len(used) // 2 :])
    return "# " if used and is_data_marked and not any(start.lstrip()[0].isdigit() for start in used[1:]) else "#"


def top_rows(rows: Iterable[Row], options: Reading) -> list[Row]:
    """The rows from which a file's layout is judged. Comments do not count towards their number."""
    wanted = HEAD_ROWS + max(options.header_row or 0, 0)
    top = []
    for row in itertools.islice(rows, options.last_row or wanted + MOST_COMMENTS):
        top.append(row)
        wanted -= not (row and is_comment(row[0], options.comment or "#"))
        if not wanted:
            break
    return top


def _filled(row: Row) -> set[int]:
    return {column for column, cell in enumerate(row) if cell}


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_rdb_format(row: Row) -> bool:
    return len(row) > 1 and all(map(_RDB_FORMAT.fullmatch, row))


class _Table:
    """A file's first rows, without comments and rules. The lower half shows what the data look like."""

    def __init__(self, rows: Rows, prose: Collection[int], options: Reading) -> None:
        self.rows, self.prose, self.options = rows, prose, options
        self.used = [index for index, row in enumerate(rows) if any(row)]
        self.body = [rows[index] for index in self.used[len(self.used) // 2 :]]
        while self.body[1:] and _is_numbers(self.body[0]) and not any(map(is_reading, self.body[-1][:2])):
            self.body.pop()  # a footnote
        counts = Counter(column for row in self.body for column in _filled(row))
        numbers = Counter(column for row in self.body for column in _filled(row) if is_reading(row[column]))
        self.usual = {column for column, count in counts.items() if 2 * count >= len(self.body)} or set(counts)
        self.numeric = {column for column, count in numbers.items() if 3 * count >= counts[column]}
        self.widths = {len(row) for row in self.body}

    def names_in(self, row: Row) -> list[str]:
        """The words that stand over columns of numbers."""
        cells = (row[column] for column in self.numeric & _filled(row))
        return [cell for cell in cells if is_name(cell) and cell not in self.options.missing]

    def spans(self, row: Row) -> bool:
        filled = _filled(row)  # a frame's index is written without a name
        return self.usual - {0} <= filled and len(filled) >= min(len(self.usual), 2) - (0 not in filled)

    def is_data(self, row: Row) -> bool:
        is_full = 2 * len(self.usual & _filled(row)) > len(self.usual)
        return is_full and not self.names_in(row) and any(map(is_reading, row))

    def recurs(self, index: int) -> list[bool]:
        """For each filled cell of a row, whether its column has it again further down."""
        below = self.rows[index + 1 :]
        cells = ((column, cell) for column, cell in enumerate(self.rows[index]) if cell)
        return [any(column < len(row) and row[column] == cell for row in below) for column, cell in cells]

    def is_all_names(self, index: int) -> bool:
        cells = [cell for cell in self.rows[index] if cell]
        return all(map(is_name, cells)) and len(set(cells)) == len(cells) and not any(self.recurs(index))

    def is_record(self, row: Row) -> bool:
        """Whether a row with words for all its numbers is data: they say "censored", or its label is like S12."""
        words = self.names_in(row)
        if words and all(re.fullmatch(CENSORED, word) for word in words):
            return True
        columns = _filled(row) - self.numeric
        return any(_shape(row[j]) == _shape(other[j]) for other in self.body for j in columns & _filled(other))

    def is_second_heading(self, index: int) -> bool:
        """Whether a row has too many different words over the numbers to be data with a stray one."""
        row = self.rows[index]
        return len(self.names_in(row)) > 1 and self.is_all_names(index) and not self.is_record(row)

    def is_units(self, index: int) -> bool:
        row = self.rows[index]
        if _is_rdb_format(row):
            return True
        if any(map(is_reading, row)) or any(self.recurs(index)) or self.is_record(row) or not self.numeric:
            return False
        if not "".join(row).strip("-–") and _filled(row) >= self.usual:  # data may be all dashes, but have labels
            return False
        return _are_units(row) and not any(cell in self.options.missing for cell in row)

    def is_title(self, index: int, below: int) -> bool:
        """Whether a row that could be the header is a title, or the names of groups, over the one `below`."""
        names, lower = ([cell for cell in self.rows[one] if cell] for one in (index, below))
        misfit = len(self.rows[index]) not in self.widths
        if misfit and len(self.rows[below]) not in self.widths and not self.is_units(below):
            return True
        if not all(map(is_name, lower)) and len(self.names_in(self.rows[below])) < 2:
            return False
        set_apart = not all(any(row) for row in self.rows[index:below])
        grouping = len(set(names)) < len(set(lower)) == len(lower)
        heading = len(names) == 1 and len(names[0].split()) > len(lower[0].split()) and not lower[0].isupper()
        is_unlike = (misfit and len(self.rows[below]) in self.widths) or (
            index in self.prose and below not in self.prose
        )
        return set_apart or grouping or heading or (is_unlike and self.is_all_names(below))

    def is_caption(self, index: int, header: int | None) -> bool:
        """Whether a row that looks like data, such as "Annual report, 2020", stands above the true header."""
        row = self.rows[index]
        upper = (one for one in self.used[: len(self.used) // 2 + 1] if index < one <= index + 10)
        below = next((one for one in upper if self.spans(self.rows[one]) and self.names_in(self.rows[one])), None)
        if below is None or not is_name(row[0]) or self.rows[below] in self.rows[:index]:
            return False
        if not self.is_all_names(below) or not (header in (None, *self.prose) or self.is_second_heading(below)):
            return False
        is_dated = any(map(_YEAR.fullmatch, row)) and not any(_YEAR.fullmatch(one[-1]) for one in self.body)
        return index in self.prose or is_dated or 0 in self.numeric or not any(self.rows[below - 1])

    def header_over_numbers(self) -> int | None:
        header = None
        for index in self.used:
            row = self.rows[index]
            if header is not None and self.is_units(index) and not self.is_title(header, index):
                break
            if any(map(is_reading, row)) and self.is_caption(index, header):
                continue
            if self.spans(row) and self.names_in(row):
                if not (header is None or self.is_title(header, index) or self.is_second_heading(index)):
                    break
                header = index
            elif self.is_data(row):
                break
        return header

    def header_over_labels(self) -> int | None:
        """Among labels alone, a title is a sentence or a phrase with a gap below it."""
        header = None
        for index in (index for index in self.used if self.spans(self.rows[index])):
            if header is not None:
                set_apart = " " in self.rows[header][0] and not any(self.rows[index - 1])
                sentence = header in self.prose and index not in self.prose
                if not (set_apart or sentence) or self.is_labels(index):
                    break
            header = index
        return None if header is None or self.is_labels(header) else header

    def is_labels(self, index: int) -> bool:
        """Whether a row is like those below it, so that it cannot be their header."""
        cells = [cell for cell in self.rows[index] if cell]
        return all(
            recurs or cell in self.options.labels or cell.lower() in MISSING_NUMBERS or _is_flag(cell)
            for cell, recurs in zip(cells, self.recurs(index), strict=True)
        )

    def could_be_labels(self, index: int) -> bool:
        """Whether nothing but its place shows that a row is the header."""
        below = {cell.lower() for row in self.rows[index + 1 :] for cell in row} - MISSING_NUMBERS
        return not (self.numeric or self.options.labels or any(below <= set(pair) for pair in FLAG_PAIRS))

    def first_data(self) -> int:
        """In a table with no header."""

        def is_title(row: Row) -> bool:
            return (
                len(self.usual) > 1 and _filled(row) == {0} and is_name(row[0]) and row[0] not in self.options.missing
            )

        return next((index for index in self.used if not is_title(self.rows[index])), self.used[0])

    def find(self) -> int | None:
        """The index of the header."""
        header = self.header_over_numbers() if self.numeric else self.header_over_labels()
        first = self.first_data()
        if header is None and self.names_in(self.rows[first]) and len(_filled(self.rows[first])) > 1:
            return first  # it leaves some columns unnamed
        return header


def _is_flag(cell: str) -> bool:
    return len(cell) > 1 and cell.lower() in FLAGS


def _is_numbers(row: Row) -> bool:
    return is_reading(row[0]) and 2 * sum(map(is_reading, row)) > len(row)


def _are_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    symbols = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
    words = sum(_UNIT_WORD.fullmatch(cell) is not None for cell in cells)
    return bool(cells) and (symbols + words == len(cells) or (symbols > 0 and 2 * (symbols + words) >= len(cells)))


def find_header(head: Rows, options: Reading, prose: Collection[int] = (), is_aligned: bool = False) -> Header:
    """The header among a file's first rows. `prose` holds the indices of those that are punctuated as sentences."""
    mark = comment_mark((row[0] for row in head if row), options)
    places = [index for index, row in enumerate(head) if not (row and (is_comment(row[0], mark) or is_rule(row)))]
    sentences = {position for position, index in enumerate(places) if index in prose}
    table = _Table([head[index] for index in places], sentences, options)
    is_doubtful = False
    if options.header_row is not None:
        if not 0 <= options.header_row <= len(head):
            limits = f"from 0 (no header) to {len(head)} for this file"
            raise ReadError(f"--header-row must be {limits}, not {options.header_row}.")
        row, start = options.header_row or None, options.header_row
    elif not table.used:
        hint = " If its rows are no comments, pass --comment none." if any(map(any, head)) else ""
        raise ReadError(f"The file is empty.{hint}")
    elif (position := table.find()) is not None:
        row = start = places[position] + 1
        is_doubtful = table.could_be_labels(position)
    else:
        start = places[table.first_data()]
        row = _commented_header(head[:start], len(head[start]), mark, is_aligned)
        if row is None:
            _refuse_numeric_names(head[start], head[start + 1 :], start + 1)
    header = Header(_names(head[row - 1], mark, is_aligned) if row else [], row, start, is_doubtful=is_doubtful)
    if above := " ".join(cell for one in head[: row - 1 if row else start] for cell in one if cell):
        header.notes.append(f"The table starts at row {row or start + 1}. Passed over above it: {above[:60]!r}.")
    for index in range(start, len(head)) if row else ():
        if index in places:
            if not (table.is_units(places.index(index)) or table.is_second_heading(places.index(index))):
                break
            header.notes.append(f"Row {index + 1} was passed over as units: {' '.join(head[index]).strip()[:60]!r}.")
        if index in places or (is_rule(head[index]) and index == header.start):
            header.start = index + 1
    header.others = {number: one for number, one in enumerate(head[: header.start], 1) if number != row}
    return header


def _names(row: Row, mark: str, is_aligned: bool) -> list[str]:
    """Without a comment's mark, or the "Data:" that leads the names in NIST's files."""
    first, *others = row or [""]
    if is_comment(first, mark):
        first = first.lstrip(mark).strip() or ("" if is_aligned else first)
    return others if is_aligned and first in ("", "Data:") else [first, *others]


def _commented_header(above: Rows, width: int, mark: str, is_aligned: bool) -> int | None:
    """The number of the last comment, if it has a name for each column, or of the one before if it has their units."""
    found = None
    for number in range(len(above), 0, -1):
        row = above[number - 1]
        names = _names(row, mark, is_aligned)
        is_data = 2 * sum(map(is_reading, names)) > len(names)  # commented out
        if is_data or is_rule(names) or not any(cell.strip(mark) for cell in names):
            continue
        if not is_comment(row[0], mark) or len(names) != width:
            break
        if not _are_units(names):
            return number if 2 * sum(map(is_name, names)) >= width else found
        found = number
    return found


def _refuse_numeric_names(row: Row, below: Rows, number: int) -> None:
    """Refuse a first row of years, or of 0, 1, 2, above values of another sort: those may be names."""
    columns = [column for column, cell in enumerate(row) if is_number(cell)]
    cells = [row[column] for column in columns]
    values = [other[column] for other in below for column in columns if column < len(other) and other[column]]
    years = all(map(_YEAR.fullmatch, cells)) and not any(re.fullmatch(r"\d{4}", value) for value in values)
    counting = cells == [str(count) for count in range(len(cells))]
    fractions = sum(not value.lstrip("-").isdigit() for value in values) >= len(values) / 2
    if cells and values and (years or (counting and fractions)):
        raise names_or_values(cells, number)


def names_or_values(cells: Row, number: int) -> ReadError:
    return ReadError(
        f"Row {number} ({', '.join(cells[:5])}) could hold column names or values. "
        f"Pass --header-row {number} if they are names, or --header-row 0 if they are values."
    )

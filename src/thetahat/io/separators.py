"""How the lines of a text divide into fields."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from thetahat.io.cells import REMARK, decimal_marks, is_number, is_reading, is_value
from thetahat.io.header import HEAD_ROWS, Rows, is_comment, is_name
from thetahat.io.options import ReadError, Reading

ALIGNED = " "
ONE_COLUMN = "\x1f"  # with nothing to split on, any character that text lacks will do as the separator
_SEPARATORS = "\t;|,"


def records(
    lines: Iterable[str], separator: str, mark: str = "", first_row: int = 1, strict: bool = True
) -> Iterator[list[str]]:
    """Each row's fields. A quoted field may take several lines, but a comment, which begins with `mark`, cannot."""
    lines = iter(lines)
    if separator == ALIGNED:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    for row, line in enumerate(lines, first_row):
        if '"' not in line or is_comment(line, mark):
            yield line.split() if separator == ALIGNED else line.rstrip("\r\n").split(separator)
            continue
        reader = csv.reader(itertools.chain([line], lines), delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            fields = next(reader)
        except csv.Error as error:
            raise ReadError(
                f"Row {row} cannot be split into fields ({error}). Look there for an unpaired quotation mark."
            ) from None
        yield ["NA"] if fields == [""] else fields  # an empty cell, as opposed to an empty row


def find_separator(written: Sequence[str], comment: str, options: Reading) -> str:
    """The one that best splits a file's first lines."""
    skip = max((options.header_row or 0) - 1, 0)
    is_passed_over = [is_comment(line, comment) and row != options.header_row for row, line in enumerate(written, 1)]
    lines = ["\n" if gone else re.sub(REMARK, "", line) for line, gone in zip(written, is_passed_over, strict=True)]
    sample = "".join(lines)
    above = itertools.takewhile(lambda line: is_comment(line, comment), written)
    comments = [line.strip().lstrip(comment) for line in above][-3:]  # among which there may be a header

    def split(mark: str) -> list[list[str]]:
        rows = itertools.islice(records(lines, mark, strict=False), skip, options.last_row)
        return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()] if mark in sample else []

    scores = {mark: score for mark in _SEPARATORS if (score := _score(split(mark)))}
    if not scores and (score := _score(rows := split(ALIGNED))):
        # Spaces also stand between words and before units, so they must set off nothing but names and numbers.
        has_header, digits = score
        values = (cell for row in rows[len(rows) // 2 :] for cell in row)
        has_header |= any(len(line.split()) == len(rows[-1]) for line in comments)
        if digits and (has_header or all(map(is_value, values))):
            scores = {ALIGNED: score}
    if not scores:
        return ONE_COLUMN
    mark = max(scores, key=lambda mark: scores[mark])
    if mark == "," and any(re.search(r"[^\d\s],\S", line) for line in comments):
        return mark
    used = [(row, line.strip()) for row, line in enumerate(lines[: options.last_row], 1) if line.strip() and row > skip]
    return ONE_COLUMN if mark in ", " and _is_inside_numbers(mark, used, options.decimal) else mark


def _score(rows: Rows) -> tuple[bool, int] | None:
    """How well a split went: whether it shows a header, and how much of the text it turns into numbers."""
    if not rows:
        return None
    width = Counter(len(row) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    if width < 2:
        return None
    table = [row for row in rows if len(row) == width]
    above = itertools.takewhile(lambda row: not is_number(row[0]) and row is not rows[len(rows) // 2], rows)
    names = (row for row in [*above, rows[0]] if not any(map(is_number, row)))
    has_header = any(abs(len(row) - width) <= (len(row) > 1) for row in names)
    return has_header, sum(len(cell) for row in table for cell in row[:100] if is_number(cell))


def _is_inside_numbers(mark: str, lines: list[tuple[int, str]], decimal: str | None) -> bool:
    """Whether the commas or spaces in these numbered lines belong to one column of numbers, as in 1,5 and 1 234."""
    above = list(itertools.takewhile(lambda item: not re.match(r"\W*\d", item[1]), lines))
    marked = [(row, line) for row, line in lines[len(above) :] if mark in line]
    numbers = [(row, line) for row, line in marked if is_reading(line)]
    if 2 * len(numbers) <= len(marked):
        return False
    header = next((line for _, line in reversed(above) if is_name(line)), None)
    if header is not None and (mark not in header or re.fullmatch('"[^"]*"', header)):
        return True
    if header is None and len(numbers) < len(marked) and not decimal:
        return False
    # A header such as "Length, mm" may be one name; "length,mass" is two.
    if header is not None and mark == "," and ", " not in header and decimal != ",":
        return False
    if decimal:
        return (mark, decimal) != (",", ".") or "," not in decimal_marks([line for _, line in numbers])
    raise _split_or_decimal(numbers[0][1], numbers[0][0], mark)


def _split_or_decimal(line: str, row: int = 1, mark: str = ",") -> ReadError:
    return ReadError(
        f"Row {row}: {line[:60]!r} is ambiguous: '{mark}' could separate values or be part of a number. "
        f"Pass --separator '{mark}' if it separates values; otherwise --decimal ',' or --decimal '.'."
    )


def listed_numbers(text: str, options: Reading) -> list[str] | None:
    """The cells of a single line of numbers, or of a list in square brackets. None if it is mostly not numbers."""
    is_bracketed = text.startswith("[")
    line, separator = text.strip("[]").strip(), options.separator
    if separator:
        pattern = r"\s+" if separator == ALIGNED else re.escape(separator)
    elif ";" in line:
        pattern = ";"
    elif options.decimal == "," or (not is_bracketed and re.search(r"[^,]\s", line)):
        pattern = r",?\s+"
    else:
        pattern = r"\s*,\s*|\s+"
    cells = re.split(pattern, line.rstrip(",;").replace('"', ""))
    if 2 * sum(is_reading(cell.strip()) for cell in cells[:HEAD_ROWS]) <= min(len(cells), HEAD_ROWS):
        return None
    unclear = re.fullmatch(r"-?\d+,\d+", line) or (re.search(r"\d,\d", line) and re.search(r"\d, ", line))
    if unclear and not (separator or options.decimal or is_bracketed):
        raise _split_or_decimal(line)
    return cells


def likely_decimal(rows: Rows, separator: str) -> str | None:
    """The decimal mark that the file's columns of numbers agree on. Semicolons alone leave it open."""
    if separator == ",":
        return "."
    marks: set[str] = set()
    for column in itertools.zip_longest(*rows, fillvalue=""):
        if all(map(is_value, column)):
            marks |= decimal_marks(column)
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return None if separator == ";" else "."

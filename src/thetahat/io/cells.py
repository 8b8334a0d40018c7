"""From a column of text to numbers or yes/no values, refusing whatever could be read in two ways."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import polars as pl

from thetahat.io.options import Reading

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
# Among labels the letter case counts, since sodium is Na. Among numbers it does not.
MISSING_NUMBERS = frozenset(word.lower() for word in (*MISSING, "---"))
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
REMARK = r"[ \t]+# .*"  # at the end of a line
NOT_DETECTED = r"(?i:n[./]?d\.?|b[dlq]l|blq|b?lo[dq]|(?:not |non-? ?|un)detect(?:ed)?|trace|tntc|below .*|[<>≤≥].*)"
# Words that say something of the value, but may as well head a column. T is a trace of rain.
CENSORED = r"(?i:censored|suspended|running|surviv(?:ed|or)|alive|run[- ]?out|still .*|not? fail.*|t|tr)"
FLAG_PAIRS = (
    ("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"),
    ("ja", "nein"), ("wahr", "falsch"), ("oui", "non"), ("vrai", "faux"),
)  # fmt: skip
FLAGS = {word: float(word == yes) for yes, no in (*FLAG_PAIRS, ("1", "0")) for word in (yes, no)}

_CURRENCY = "[$€£¥₹₩₽]"
_SPACE = "[ \u00a0\u202f\u2009]"
_GAP = "[ \u00a0\u202f\u2009'’]"
_ORNAMENT = f"{_SPACE}?(?:{_CURRENCY}|%){_SPACE}?"
_LEAD = "[1-9][0-9]{0,2}"


def _grouped(mark: str) -> str:
    return f"{_LEAD}(?:{mark}[0-9]{{3}})+"


def _written_with(decimal: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|{_grouped(thousands)}|{_grouped(_GAP)})"
    return f"[-+−–]?(?:{whole}(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][-+−–]?[0-9]+)?"


_SYNTAX = {".": _written_with("[.]", ","), ",": _written_with(",", "[.]")}
_NUMBER = f"(?:{_SYNTAX['.']}|{_SYNTAX[',']}|[-+]?(?i:inf|infinity))"
_NUMBER_LIKE = f"[-+−–]?(?:{_CURRENCY}{_SPACE}?)?{_NUMBER}(?:{_ORNAMENT})?"
_number_like = re.compile(_NUMBER_LIKE).fullmatch
_OTHER = {".": ",", ",": "."}
WRITTEN_AS_DEBIT = rf"\({_NUMBER_LIKE}\)|{_NUMBER_LIKE}-"
_LIMIT = r"^(<=?|>=?|[≤≥])\s*"


class Side(IntEnum):
    """Where a value lies, beside the number in its cell."""

    BELOW = -2
    AT_MOST = -1
    EXACT = 0
    ABOVE = 1
    AT_LEAST = 2


_SIDES = {
    "<": Side.BELOW, "<=": Side.AT_MOST, "≤": Side.AT_MOST, ">": Side.ABOVE, ">=": Side.AT_LEAST, "≥": Side.AT_LEAST,
}  # fmt: skip
NOT_A_NUMBER, NOT_A_FLAG = "is not a number", "is not yes/no, TRUE/FALSE or 1/0"


class BadCell(Exception):
    """The value at `position` cannot be read. `problem` completes a sentence that starts with the value."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem


@dataclass(frozen=True)
class Notation:
    """How a file writes its values.

    `decimal` is the mark that the user named. `likely` is the mark that the rest of the file points to, if any: it
    settles only values such as 1.234, in a column that does not settle them itself. `marks` may follow a number, and
    mean nothing. A file that `has_nulls` of its own has no need of words for them, so that NA may be a label.
    """

    decimal: str | None = None
    likely: str | None = "."
    missing: Sequence[str] = ()
    marks: str = ""
    has_nulls: bool = False

    @classmethod
    def of(cls, options: Reading) -> "Notation":
        return cls(options.decimal, ".", options.missing, options.ignore_marks)


@functools.lru_cache(maxsize=1 << 14)  # the top of a file is looked at in many ways
def is_number(cell: str) -> bool:
    """Whether a cell is a number in any notation that `parse_numbers` knows."""
    return _number_like(cell) is not None


def is_reading(cell: str) -> bool:
    """Whether a cell is a number, if only as a limit or with a footnote's mark."""
    return is_number(cell.lstrip("<>≤≥= ").rstrip("*#"))


def is_value(cell: str) -> bool:
    """Whether a cell is a number or stands for a missing one."""
    return is_number(cell) or cell.lower() in MISSING_NUMBERS


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks that some cell proves, as 12,5 does and 1,234 does not."""
    fits = [{mark for mark, syntax in _SYNTAX.items() if re.fullmatch(syntax, cell)} for cell in cells]
    return {mark for marks in fits if len(marks) == 1 for mark in marks}


def _matches(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(f"^(?:{pattern})$")


def _refuse(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise BadCell(bad.arg_true()[0], problem)


def _blank(values: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(where).then(None).otherwise(values)).to_series() if where.any() else values


def positions(text: pl.Series, distinct: pl.Series) -> pl.Series:
    """Where each cell stands among the `distinct` values, so that each of those need be parsed only once."""
    return text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)


def parse_labels(text: pl.Series, notation: Notation) -> pl.Series:
    """The text without outer spaces, and null where it is missing."""
    text = text.str.strip_chars()
    words = [""] if notation.has_nulls else MISSING
    return _blank(text, text.is_in([*words, *notation.missing]))


def _present(text: pl.Series, notation: Notation) -> pl.Series:
    text = parse_labels(text, notation)
    if text.str.contains("#", literal=True).any():
        text = text.str.replace(f"([0-9]){REMARK}", "$1")
    if notation.marks:
        text = text.str.replace(f"([0-9]) ?[{re.escape(notation.marks)}]+$", "$1")
    return _blank(text, text.str.to_lowercase().is_in(list(MISSING_NUMBERS)))


def kind(text: pl.Series, notation: Notation) -> str:
    """What a column holds: "numbers", "flags" or "labels". A stray word does not turn numbers into labels."""
    if parse_plain(text.head(100), notation) is not None and parse_plain(text, notation) is not None:
        return "numbers"
    counts = text.alias("cell").value_counts()
    cells, count = counts.with_columns(_present(counts["cell"], notation).alias("cell")).drop_nulls()
    numeric = _matches(cells, _NUMBER_LIKE)
    if numeric.all():
        return "numbers"
    if any(cells.str.to_lowercase().is_in(pair).all() for pair in FLAG_PAIRS):
        return "flags"
    measured = numeric | _matches(cells, f"[<>≤≥~]=? *{_NUMBER_LIKE}|{_NUMBER_LIKE}[*#]|{WRITTEN_AS_DEBIT}")
    if measured.all() and len(cells) > 2:
        return "numbers"
    most_cells = 2 * count.filter(measured).sum() >= count.sum()
    most_values = numeric.sum() >= 3 and 2 * measured.sum() > len(cells)  # as when most results are "not detected"
    return "numbers" if numeric.any() and (most_cells or most_values) else "labels"


def parse_flags(text: pl.Series, notation: Notation) -> pl.Series:
    """1.0 for yes, TRUE or 1, and 0.0 for their opposites."""
    distinct = text.drop_nulls().unique()
    spelled = _present(distinct, notation).str.to_lowercase().str.replace("^([01])[.,]0+$", "$1")
    values = spelled.replace_strict(FLAGS, default=None, return_dtype=pl.Float64)
    if bad := distinct.filter(values.is_null() & spelled.is_not_null()).to_list():
        _refuse(text.is_in(bad), NOT_A_FLAG)
    return values.gather(positions(text, distinct))


def drop_codes(values: pl.Series, notation: Notation) -> pl.Series:
    """`values` without the numbers that stand for missing, so that --missing -999 also covers -999.0."""
    codes = pl.Series([code.replace(",", ".") for code in notation.missing], dtype=pl.String)
    numbers = codes.cast(pl.Float64, strict=False).drop_nulls().to_list()
    return _blank(values, values.is_in(numbers)) if numbers else values


def parse_numbers(text: pl.Series, notation: Notation) -> pl.Series:
    """The nearest float to each cell, and null where it is missing."""
    values = parse_plain(text, notation)
    return drop_codes(_parse_written(text, notation) if values is None else values, notation)


def is_limit(text: pl.Series, notation: Notation) -> pl.Series:
    """Whether each cell is a number behind a sign such as <."""
    return _present(text, notation).str.contains(f"{_LIMIT}{_NUMBER_LIKE}$")


def parse_limits(text: pl.Series, notation: Notation) -> tuple[pl.Series, pl.Series]:
    """Each cell's number, and the `Side` of it on which the value lies."""
    text = _present(text, notation)
    signs = _blank(text.str.extract(_LIMIT), ~is_limit(text, notation))
    bare = pl.select(pl.when(signs.is_null()).then(text).otherwise(text.str.replace(_LIMIT, ""))).to_series()
    values = parse_numbers(bare, replace(notation, missing=()))  # >999 is no code for missing, though 999 may be
    values = _blank(values, signs.is_null() & drop_codes(values, notation).is_null())
    return values, signs.replace_strict(_SIDES, default=Side.EXACT, return_dtype=pl.Float64)


def parse_plain(text: pl.Series, notation: Notation) -> pl.Series | None:
    """The quick way, for a column with nothing but digits, exponents and the expected decimal mark."""
    decimal = notation.decimal or notation.likely
    if decimal != "." and text.str.contains(".", literal=True).any():
        return None
    pointed = text.str.replace(",", ".", literal=True) if decimal == "," else text
    values = pointed.cast(pl.Float64, strict=False)
    unread = text.filter(~values.is_finite().fill_null(False))
    return None if _present(unread, notation).is_not_null().any() else values


def _parse_written(text: pl.Series, notation: Notation) -> pl.Series:
    """Numbers as people write them: with thousands marks, a decimal comma, a currency or a percent sign."""
    text = _present(text, notation)
    _refuse(~_matches(text, _NUMBER_LIKE), NOT_A_NUMBER)
    percent = False
    if text.str.contains(_ORNAMENT).any():
        percent = _is_percent(text)
        text = text.str.replace_all(_ORNAMENT, "")
    decimal = _decimal(text, notation)
    _refuse(~_matches(text, _NUMBER), NOT_A_NUMBER)
    dropped = [_OTHER[decimal], *_GAP[1:-1]]
    text = text.str.replace_many(dict.fromkeys(dropped, "") | {decimal: ".", "−": "-", "–": "-"})
    if percent:  # moving the exponent rounds once; dividing by 100 would round twice
        exponent = text.str.extract("[eE](.+)").cast(pl.Float64).fill_null(0).clip(-9999, 9999).cast(pl.Int64)
        text = text.str.replace("[eE].+", "") + "e" + (exponent - 2).cast(pl.String)
    values = text.cast(pl.Float64, strict=False)
    _refuse(text.str.contains("[0-9]") & ~values.is_finite().fill_null(False), "is too large to compute with")
    return values


def _is_percent(text: pl.Series) -> bool:
    """Whether the column holds percentages. All of it must be in one unit."""
    units = text.str.extract(f"({_CURRENCY}|%)")
    unit = units.drop_nulls()[0]
    other = units != unit
    if unit == "%":
        other = text.is_not_null() & units.ne_missing(unit)
    _refuse(other, f"is not in {unit}, as other values in the column are. Put them all in one unit")
    return unit == "%"


def _decimal(text: pl.Series, notation: Notation) -> str:
    """The column's decimal mark, having checked that every cell agrees with it."""
    fits = {mark: _matches(text, syntax) for mark, syntax in _SYNTAX.items()}
    only = {mark: fits[mark] & ~fits[other] for mark, other in _OTHER.items()}
    if notation.decimal:
        other = _OTHER[notation.decimal]
        _refuse(only[other], f"does not fit --decimal '{notation.decimal}'. Correct it, or pass --decimal '{other}'")
        return notation.decimal
    proven = max(only, key=lambda mark: only[mark].sum())
    decimal = proven if only[proven].any() else notation.likely
    grouped = False
    if decimal:
        _refuse(only[_OTHER[decimal]], f"has another decimal mark than the '{decimal}' in the rest of the column")
        # Only a value such as 1,234.5 or 1,234,567 shows that the column groups its thousands.
        grouped = (only[decimal] & text.str.contains(_OTHER[decimal], literal=True)).any()
        grouped = grouped and (decimal, notation.likely) != (",", ".")
    if not grouped:
        marks = _OTHER[decimal] if decimal else ".,"
        unclear = fits["."] & fits[","] & text.str.contains(f"[{marks}]")
        _refuse(
            unclear,
            "is ambiguous: its mark could set off decimals or thousands. "
            "Pass --decimal '.' if the file writes a half as 0.5, or --decimal ',' if as 0,5",
        )
    return decimal or "."

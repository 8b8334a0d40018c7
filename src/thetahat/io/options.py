"""What the user says about a file, and the errors that ask for more."""

from collections.abc import Sequence
from dataclasses import dataclass

from thetahat.errors import DataError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadError(DataError):
    """A fault in a file. Its advice names the command's options, so it is shown word for word."""


class LimitError(ReadError):
    """A cell such as <0.5, where only an exact number will do."""


@dataclass
class Reading:
    """The choices that a file's content may leave open. Rows count from 1.

    `labels` are known to be values, so that none of them is taken for a column's name.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    comment: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    last_row: int | None = None
    missing: Sequence[str] = ()
    ignore_marks: str = ""
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.missing = tuple(code.strip() for code in self.missing)
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise ReadError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ReadError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.comment is not None and self.comment.lower() == "none":
            self.comment = ""
        if any(mark.isdigit() or mark in ".,%" for mark in self.ignore_marks):
            raise ReadError(f"--ignore-marks takes marks that are no part of a number, not {self.ignore_marks!r}.")
        if self.last_row is not None and self.last_row <= max(self.header_row or 0, 0):
            raise ReadError(f"--last-row {self.last_row} leaves no rows of data.")


def reason(error: BaseException) -> str:
    """The gist of another library's error."""
    return str(error).partition("\n")[0][:200].rstrip(".")

"""What the user says about a file, where its content leaves a choice."""

from dataclasses import dataclass

from thetahat.errors import DataError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class Options:
    """The reading options of the command. Rows count from 1, and a `header_row` of 0 means no header."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    last_row: int | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise DataError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.last_row is not None and self.last_row <= max(self.header_row or 0, 0):
            raise DataError(f"--last-row {self.last_row} leaves no rows of data.")

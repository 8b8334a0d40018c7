"""Writing results to files: whole or not at all, and never over the input."""

import contextlib
import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from thetahat.aliases import FilePath
from thetahat.errors import DataError
from thetahat.report.table import Table

TABLE_SUFFIXES = (".csv", ".parquet")
# What a spreadsheet would run as a formula, unless it is just a number.
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


@contextlib.contextmanager
def atomic(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error.

    A file that is replaced keeps its permissions, and a symbolic link to it stays a link.
    """
    target = _writable(path)
    temporary = target.with_name(f".thetahat-{secrets.token_hex(8)}.tmp")
    try:
        old_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        mode = 0o666 if old_mode is None else old_mode
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old_mode is not None:
            temporary.chmod(old_mode)  # the umask may have taken some of it away
        temporary.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: FilePath, text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    with atomic(path) as file:
        file.write(text.encode())


def write_table(path: FilePath, table: Table) -> None:
    """Write `table` atomically, as CSV or Parquet according to the extension, with every digit of its numbers.

    In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    import polars as pl

    def as_text(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
        return pl.when(risky).then("'" + text).otherwise(text).name.keep()

    suffix = check_suffix(path)
    frame = table.to_polars().fill_nan(None)
    with atomic(path) as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        else:
            names = pl.DataFrame([frame.columns], orient="row")
            for part in (names, frame):
                part.with_columns(as_text(pl.col(pl.String))).write_csv(file, include_header=False)


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written, is an input, or is another output.

    An output of None was not asked for. An input of "-" is standard input, which may be redirected from a file.
    """
    sources = {_identity(source) for source in inputs} - {None}
    seen = set()
    for output in outputs:
        if output is None:
            continue
        target = _writable(output)
        if _identity(target) in sources:
            raise DataError(
                f"{os.fspath(output)!r} is the input file, which is never overwritten. Choose another name."
            )
        if target in seen:
            raise DataError(f"{os.fspath(output)!r} is named for two outputs. Give each its own name.")
        seen.add(target)


def check_suffix(path: FilePath, allowed: Iterable[str] = TABLE_SUFFIXES) -> str:
    """The extension of `path` in lower case, which must be among those allowed."""
    suffix = Path(path).suffix.lower()
    if suffix not in (allowed := tuple(allowed)):
        raise DataError(f"Cannot tell what to write to {os.fspath(path)!r}. End its name in {' or '.join(allowed)}.")
    return suffix


def _writable(path: FilePath) -> Path:
    """The file that `path` leads to."""
    target = Path(os.path.realpath(path))
    if not os.path.isdir(target.parent):
        problem = "its folder does not exist"
    elif os.path.exists(path) and not os.path.isfile(path):
        problem = "it is a folder or a device, not a file"
    elif not all(os.access(part, os.W_OK) for part in (target, target.parent) if os.path.exists(part)):
        problem = "it or its folder is read-only"
    else:
        return target
    raise DataError(f"Cannot write {os.fspath(path)!r}: {problem}.")


def _identity(path: FilePath) -> tuple[int, int] | None:
    """What every name of a file has in common, through symbolic and hard links."""
    try:
        status = os.fstat(sys.stdin.fileno()) if os.fspath(path) == "-" else os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino

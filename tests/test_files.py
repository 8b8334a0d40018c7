import csv
import os
import sys

import numpy as np
import pandas as pd
import pytest

from thetahat.errors import DataError
from thetahat.report.files import atomic, check_outputs, write_table, write_text
from thetahat.report.table import Table

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
LABELS = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "-5", "a,b", "é"]
TABLE = Table({"=group": LABELS, "x": np.array([-1 / 3, np.nan, np.inf, 1e-300, 0, 1, 2, 3, 4])})


def test_csv_keeps_text_as_text_and_numbers_exact(tmp_path):
    write_table(tmp_path / "out.CSV", TABLE)
    with open(tmp_path / "out.CSV", encoding="utf-8", newline="") as file:
        labels, numbers = zip(*csv.reader(file), strict=True)
    assert labels == ("'=group", "'=1+1", "'+a", "'-a", "'@a", "' =a", "'\ta", "-5", "a,b", "é")
    assert numbers[2] == ""
    np.testing.assert_array_equal([float(cell or "nan") for cell in numbers[1:]], TABLE["x"])


def test_parquet_holds_the_table_unchanged(tmp_path):
    write_table(tmp_path / "out.parquet", TABLE)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), TABLE.to_pandas())


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.txt"
    write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@posix
def test_permissions_and_links_are_kept(tmp_path):
    path, link, ordinary = tmp_path / "out", tmp_path / "link", tmp_path / "ordinary"
    ordinary.write_text("")
    write_text(path, "old")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert link.is_symlink() and path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600


@posix
def test_the_input_is_refused_under_any_name(tmp_path, monkeypatch):
    source = tmp_path / "in.csv"
    source.write_text("1")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    monkeypatch.chdir(tmp_path)
    for output in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(DataError, match="is the input"):
            check_outputs([None, output], [source])
    with open(source) as redirected, pytest.raises(DataError, match="is the input"):
        monkeypatch.setattr(sys, "stdin", redirected)
        check_outputs([source], ["-"])
    check_outputs(["other.csv", None], [source, "absent.csv"])


def test_impossible_outputs_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"\.csv or \.parquet"):
        write_table(tmp_path / "out.xlsx", TABLE)
    with pytest.raises(DataError, match="folder does not exist"):
        check_outputs([tmp_path / "absent" / "out.csv"])
    with pytest.raises(DataError, match="not a file"):
        write_text(tmp_path, "")
    with pytest.raises(DataError, match="two outputs"):
        check_outputs([tmp_path / "a.csv", tmp_path / "a.csv"])
    assert not list(tmp_path.iterdir())

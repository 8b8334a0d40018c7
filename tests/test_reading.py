import csv
import datetime
import decimal
import gzip
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from thetahat.errors import DataError
from thetahat.io import reading
from thetahat.io.options import Reading

EXAMPLES = Path(__file__).parents[1] / "examples"
CLEAN = "hours,failed,supplier\n1234.5,yes,Müller\n-88.25,no,£5 Ltd\n,yes,Müller\n0.5,no,Société\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "data [1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.read(str(path), Reading(**options))

    return write_and_read


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
                if "#DIV/0!" in row:
                    sheet.write_formula(index, row.index("#DIV/0!"), "=1/0", None, "#DIV/0!")
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


FRAME = pl.read_csv(io.StringIO(CLEAN))
ROWS = [FRAME.columns, *FRAME.rows()]
SAME = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": HEADER + '\n"1234,5",yes,Müller\n"-88,25",no,£5 Ltd\n,yes,Müller\n"0,5",no,Société\n',
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "declared separator": "sep=;\n" + GERMAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Bearing test\n\n" + CLEAN,
    "title with no gap": "Bearing test\n" + CLEAN,
    "padded title": "Bearing test,,\n,,\n" + CLEAN,
    "title with commas": "Bearings, rig 2\nMay, 2024\n" + GERMAN,
    "export details": "Exported,2024-05-01\nRows,4\n\n" + CLEAN,
    "comments": "# made by rig 2, bay 4, north\n" + CLEAN,
    "many comments": '# a remark, with "a quote\n' * 300 + CLEAN,
    "commented rows": CLEAN.replace("Ltd\n", "Ltd\n#7,no,x\n# 8,no,x\n  # see log\n#\n") + "# end\n",
    "commented header": "# rig 2\n#\n# " + CLEAN,
    "commented header and units": f"#{HEADER}\n#h,-,-\n{BODY}",
    "title with a comma": "Bearings, rig 2\n" + CLEAN,
    "title with as many fields": "Bearings, rig 2, north\n" + CLEAN,
    "title with numbers": "Annual report, 2020, 2\n" + CLEAN,
    "units": f"{HEADER}\nh,,\n{BODY}",
    "units in brackets": f"{HEADER}\n(hours),(yes/no),\n{BODY}",
    "units in words": f"{HEADER}\nhours,-,-\n{BODY}",
    "rule": f"{HEADER}\n-----,---,---\n{BODY}",
    "excel with units and a comment": workbook(data=[ROWS[0], ["h"], ROWS[1], ["#7", "no", "x"], *ROWS[2:]]),
    "group names": "result,result,source\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("Ltd\n", "Ltd\n\n,,\n  \n") + ",,\n\n",
    "names": " Hours ,FAILED,Supplier\u00a0\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",Müller", ', "Müller"'),
    "true and false": CLEAN.replace("yes", "TRUE").replace("no", "False"),
    "ones and zeros": CLEAN.replace("yes", "1").replace("no", "0.0"),
    "na": CLEAN.replace("\n,", "\nNA,"),
    "minus sign": CLEAN.replace("-", "−"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-88", "-$88"),
    "separator after data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after header": HEADER + ",\n" + BODY,
    "totals": CLEAN + "1146.75,,Total\n",
    "footnote": CLEAN + "\nSource: rig 2\n",
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "parquet": parquet(FRAME),
    "json lines": FRAME.write_ndjson(),
    "json lines with NaN": FRAME.write_ndjson().replace("null", "NaN"),
    "json lines with comments": "// rig 2\n" + FRAME.write_ndjson() + "# end\n",
    "json array": json.dumps(FRAME.to_dicts(), indent=1),
    "excel": workbook(about=[["Tested on rig 2"]], data=ROWS, empty=[]),
    "excel 97": Path(__file__).with_name("clean.xls").read_bytes(),  # ROWS, written by xlwt
    "excel with title and totals": workbook(data=[["Bearing test"], [], *ROWS, [], [1146.75, None, "Total"]]),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_result(read, form):
    sheet = read(SAME[form])
    assert_array_equal(sheet.column("hours"), [1234.5, -88.25, NAN, 0.5])
    assert_array_equal(sheet.column("failed"), [1, 0, 1, 0])
    assert sheet.column("supplier").tolist() == ["Müller", "£5 Ltd", "Müller", "Société"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.5\n2\n3e2", {}, [1.5, 2, 300]),
        ("7", {}, [7]),
        ("# weights\n1.5 2 3\n", {}, [1.5, 2, 3]),
        ("# weights, in kg\n1.5\n#9\n2\n", {}, [1.5, 2]),
        ("Annual report, 2020\nlevel\n1.5\n2\n", {}, [1.5, 2]),
        ("level\nm/s\n1.5\n2\n", {}, [1.5, 2]),
        ("x\n#N/A\n1.5\n2\n", {}, [NAN, 1.5, 2]),
        ("id,x\n#1,5\n#2,6\n#3,7\n", {}, [5, 6, 7]),
        ("id,x\ns1,5\n#s2,6\ns3,7\n", {}, [5, 7]),
        ("g,x\nnorth,5\n#north,6\nsouth,7\n", {}, [5, 7]),
        ("x\n5\n#6\n#7\n", {}, [5]),
        ("g,x\nred,5\n#fff,6\nblue,7\n", {"comment": "#"}, [5, 7]),
        ("g,x\nred,5\n#fff,6\nblue,7\n", {"comment": "none"}, [5, 6, 7]),
        ("% made by hand\nx\n5\n%6\n7\n", {"comment": "%"}, [5, 7]),
        ("g x\na 5\nb 6  # checked twice\nc 7\n", {}, [5, 6, 7]),
        ("x\n5\n6  # checked twice\n7\n", {}, [5, 6, 7]),
        ("# g x\na 5\nb 6\n", {}, [5, 6]),
        ("Report, 2020\nsite, level\na, 1\nb, 2\n", {}, [1, 2]),
        ("g,x\n# units below\n,m\na,1\nb,2\n", {}, [1, 2]),
        (",x\n0,1.5\n1,2.5\n", {}, [1.5, 2.5]),
        ("x\n1.5*\n2\n", {"ignore_marks": "*"}, [1.5, 2]),
        ('{"x": 1.234}\n{"x": "2,5"}\n', {"decimal": ","}, [1.234, 2.5]),
        ('{"x": NaN, "g": "NaN 1.5"}\n{"x": -Infinity}\n{"x": 2}', {}, [NAN, -np.inf, 2]),
        ("0\n1\n1\n0\n", {}, [0, 1, 1, 0]),
        ("1\n1\n2\n4\n8\n16\n", {}, [1, 1, 2, 4, 8, 16]),
        ("NA\n1\n2\n", {}, [NAN, 1, 2]),
        ("yes\nno\nno\n", {}, [1, 0, 0]),
        ("y\nyes\nno\n", {}, [1, 0]),
        ("1.5 2  3\n", {}, [1.5, 2, 3]),
        ("1,2,3\n", {}, [1, 2, 3]),
        ("1.5, NA, 3,\n", {}, [1.5, NAN, 3]),
        ("1,5 2,5 3\n", {}, [1.5, 2.5, 3]),
        ("1,5;2,5\n", {}, [1.5, 2.5]),
        ("[1.5,\n 2, null]", {}, [1.5, 2, NAN]),
        ("x\n1,5\n2\n3,125\n", {}, [1.5, 2, 3.125]),
        ("x\n1,5\n2,5\nNA\n", {}, [1.5, 2.5, NAN]),
        ("x\n" + "1\n" * 300 + "2,5\n", {}, [1] * 300 + [2.5]),
        ('"Length, mm"\n1,5\n2,5\n', {}, [1.5, 2.5]),
        ("Length, mm\n1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("Length, mm\n1.5\n2.5\n", {}, [1.5, 2.5]),
        ("1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("x\n1,234\n2,500\n", {"decimal": ","}, [1.234, 2.5]),
        ("x\n1,234\n2,500\n", {"decimal": "."}, [1234, 2500]),
        ("x\n1,234\n2,500,000\n", {}, [1234, 2500000]),
        ("x\n1.234\n2.500\n", {}, [1.234, 2.5]),
        ("x\n1 234\n2 500\n", {}, [1234, 2500]),
        ("x;g\n1.234;a\n2.500;b\n", {"decimal": ","}, [1234, 2500]),
        ("x;g\n1.234;a\n2.5;b\n", {}, [1.234, 2.5]),
        ("x;g\n1'234.5;a\n2;b\n", {}, [1234.5, 2]),
        ("x\n12.3%\n7 %\n1e1%\n", {}, [0.123, 0.07, 0.1]),
        ('x\n1\n\n2\n""\n\n', {}, [1, NAN, 2, NAN]),
        ("\n1\n\n2\n\n", {}, [1, NAN, 2]),
        ("x\n1\n-999.0\nND\n", {"missing": ["-999", "ND"]}, [1, NAN, NAN]),
        ("x\n1\ninf\n", {}, [1, np.inf]),
        ("Test of bearings\nhours\n1\n2\n", {}, [1, 2]),
        ("flow rate\n1\n2\n", {}, [1, 2]),
        ("2020 sales\n1\n2\n", {}, [1, 2]),
        ("name   x\nab   1.5\n c  2\n", {}, [1.5, 2]),
        ("g,n\nx^2,1\nx^3,2\n", {}, [1, 2]),
        ("a,1.5\nb,2\n", {}, [1.5, 2]),
        ('part,x\n12" pipe,1\n14" pipe,2\n', {}, [1, 2]),
        ("tags,x\na;b;c,1\nd;e;f,2\n", {}, [1, 2]),
        ("firm,x\nTotal,1\nShell,2\nTotal,3\n", {}, [1, 2, 3]),
        ("firm,x\nShell,2\nBP,4\nTotal,3\n", {"last_row": 4}, [2, 4, 3]),
        ("g,x\nTotal,6\na,2\nb,4\n", {"comment": "Total"}, [2, 4]),
        ("name,x\nAda,2\nSam,4\nMax,3\n", {}, [2, 4, 3]),
        ("x\n1.1\n1.3\n1.4\n1\n1.2\n1.2\n", {}, [1.1, 1.3, 1.4, 1, 1.2, 1.2]),
        ("firm,x\nShell,2\nBP,4\nnot,part,of,it\n", {"last_row": 3}, [2, 4]),
        ("0\n0.5\n1.5\n", {"header_row": 1}, [0.5, 1.5]),
        ("0\n0.5\n1.5\n", {"header_row": 0}, [0, 0.5, 1.5]),
        ("x\n1.5\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [1.5]),
        (workbook(a=[["x"], [1.2345678901234e-12], ["2.5"]]), {}, [1.2345678901234e-12, 2.5]),
        (workbook(a=[["x"], [1.234], ["2,5"]]), {"decimal": ","}, [1.234, 2.5]),
        (workbook(a=[["x"], [1]], b=[["x"], [2]]), {"sheet": "B"}, [2]),
        (workbook(a=[["x"], [1]], b=[["x"], [2]]), {"sheet": "2"}, [2]),
        (parquet(pl.DataFrame({"x": [decimal.Decimal("1.234"), None]})), {"decimal": ","}, [1.234, NAN]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_default_column(read, text, options, expected):
    sheet = read(text, **options)
    assert_array_equal(sheet.numbers(sheet.default_column()), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n1.5\n<0.5\n2\n", r"Row 3, column 'x': '<0.5' is a limit"),
        ("x\n<0.5\n1.5\n2\n", r"Row 2, column 'x': '<0.5'"),
        ("x\nND\n1.5\n2\n", r"Row 2, column 'x': 'ND'"),
        ("x\n\nND\n1.5\n2\n", r"Row 3, column 'x': 'ND'"),
        ("Bearings\nlife\n1.5\n2\n", r"Row 2.*'life' is not a number.*--header-row 2"),
        ("<0.5\n1.5\n2\n", r"Row 1.*'<0.5'"),
        ("1.5\nabc\n2\n3\n4\n", r"Row 2.*'abc'"),
        ("x\n" + "ND\n" * 9 + "1\n2\n3\n", r"Row 2.*'ND'"),
        ("g,x\na,ND\n\nb,ND\nc,1\nd,2\ne,3\n", r"Row 2, column 'x': 'ND'"),
        ('Title\n\ng,x\n"a\nb",1\n\nc,2\nd,1_0\n', r"Row 7, column 'x': '1_0'"),
        ('x,g\n"1,234",a\n5,b\n', r"Row 2, column 'x': '1,234' is ambiguous.*--decimal"),
        ('x,g\n1.5,a\n"1,234",b\n', r"Row 3, column 'x': '1,234' is ambiguous"),
        ("x\n1,234\n", r"Row 2, column 'x': '1,234' is ambiguous"),
        ("x;g\n12;a\n1.234;b\n", r"Row 3, column 'x': '1.234' is ambiguous"),
        ("x;g\n1,5;a\n1.234;b\n", r"Row 3, column 'x': '1.234' is ambiguous"),
        ("x;g\n1,5;a\n2,5;a\n1.5;b\n", r"Row 4, column 'x': '1.5' has another decimal mark"),
        ("1,5\n2,5\n", r"Row 1: '1,5' is ambiguous.*--separator.*--decimal"),
        ("1,5\n", r"Row 1: '1,5' is ambiguous.*--separator.*--decimal"),
        ("Length, mm\n1,5\n2,5\n", r"Row 2: '1,5' is ambiguous"),
        ("x\n1,5\n2,5\n<0,5\n", r"Row 4, column 'x': '<0,5'"),
        ("x\n1,5\n2,5\n3,5x\n", r"Row 4, column 'x': '3,5x'"),
        ("x\n12%\n0.5\n", r"Row 3, column 'x': '0.5' is not in %"),
        ("x\n$12\n€3\n", r"Row 3, column 'x': '€3' is not in \$"),
        ("x\n1\n1e999\n", r"Row 3, column 'x': '1e999' is too large"),
        ("x\n1\n2\n10²\n", r"Row 4, column 'x': '10²'"),
        ("g,x\na,1\nb,2,5\nc,3\n", r"Row 3 has 3 fields where the table has 2"),
        ("g,x\na,1,5\nb,2,5\n", r"Row 2 has 3 fields where the table has 2"),
        ("g,x,h\na,1,u\n2,v\nc,3,w\n", r"Row 3 has 2 fields where the table has 3"),
        ("g,x,h\na,1,u\nb,2,v\nc,3", r"Row 4 has 2 fields"),
        ('g,x\na,1\n"b,2\nc,3\n', r"Row 3 .*quotation mark"),
        ("g,x\na,1\nb,2\nMean,1.5\n", r"Row 4 is labelled 'Mean'.*--last-row 3"),
        ("g,x\na,1\nb,2\nSubtotal,3\n" + "c,4\n" * 30, r"Row 4 is labelled 'Subtotal'"),
        ("x\n1.5\n2.5\n3.5\n1.25\n2\n10.75\n", r"Row 7, column 'x': 10.75 is the sum.*--last-row 6"),
        ("country,2020\na,1.5\nb,2.5\n", r"Row 1 \(2020\) could hold column names.*--header-row 1"),
        ("0\n0.5\n1.5\n", r"Row 1 \(0\) could hold column names"),
        ("x,y\n1,2\n3,4\n", r"--column: x, y"),
        ("x\n1.5\n2.5\n3.5\n1.5\n2\n2\n2.1666666666666665\n", r"Row 8.* is the mean.*--last-row 7"),
        ("g,x\na,1\nb,2\nc,4\nMin,1\nMax,4\n", r"Row 5 is labelled 'Min'.*--last-row 4"),
        ("g,x\na,1\nb,2\nc,4\nStDev,1.5\n", r"Row 5 is labelled 'StDev'"),
        ("g,x\nTotal,7\na,1\nb,2\nc,4\n", r"Row 2 is labelled 'Total'.*--comment 'Total'.*--last-row 5"),
        ("x\n" + "1\n2\n5\n" * 4 + "-999\n", r"Row 14.*--missing -999"),
        ("x\n" + "1.5\n2\n5\n" * 4 + "99.00\n2\n", r"Row 14.*--missing 99.00"),
        ("x\n" + "1\n2\n" * 4 + "x\n3\n4\n", r"Row 10, column 'x': 'x' is not a number(?!.*--header-row)"),
        ("x\n1.5\n2\n1:30\n3\n", r"Row 4, column 'x': '1:30'.*a time as a number"),
        ("g,x\nred,5\n#fff,6\nblue,7\n", r"Row 3 begins with '#fff'.*--comment '#'.*--comment none"),
        ("red\ngreen\ngreen\nblue\n", r"Row 1 \(red\) could hold column names or values"),
        ("x\n1.5\n2*\n3\n", r"Row 3, column 'x': '2\*'.*>2.*--ignore-marks '\*'"),
        ("wait\n1:30:00\n2:45:10\n1:30:00\n", r"could hold column names|times or durations"),
        ("x\n" + "".join(f"{i}\n" for i in range(12)) + "-999\n3\n", r"Row 14.*--missing -999.*--missing none"),
        ("name,x\nNew York 5\nOslo,6\nRome,7\n", r"Row 2 has 1 field"),
        ("x city\n5 Oslo\n6 New York\n7 Rome\n8 Bern\n", r"Row 3 has 3 fields"),
        ("x\n(1.5)\n(2.5)\n(4)\n3\n", r"Row 2, column 'x': '\(1.5\)'.*minus sign"),
        ("x\n1.5-\n2.5-\n4-\n3\n", r"Row 2, column 'x': '1.5-'.*minus sign"),
        ("g,x\nNew York,1\n\nb,absent\nc,2\nd,3\n", r"Row 4, column 'x': 'absent'"),
        ("New York,1\nb,absent\nc,2\nd,3\ne,4\n", r"Row 2, column 'column2': 'absent'"),
        ("x\n-\n1\n2\n", r"Row 2, column 'x': '-'"),
        ('{"x": 1}\n{"x": {"a": 2}}\n', r"Row 2 nests a field"),
        ("{}\n", r"no rows"),
        ("x,y\n", r"no rows"),
        ("id,x\n# 1,5\n# 2,6\n", r"no rows.*--comment none"),
        ("", r"empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", r"not plain text"),
        (gzip.compress(b"x\n1\n")[:-6], r"Cannot read"),
        (parquet(FRAME)[:-9], r"damaged"),
        (parquet(pl.DataFrame({"x": [[1.0]]})), r"'x' holds List"),
        (workbook(a=ROWS)[:200], r"cannot be opened"),
        (workbook(a=[["x"], [1]], b=[["x"], [2]]), r"--sheet: a, b"),
        (workbook(a=[[], [None, "x"], [None, 1], [None, "#DIV/0!"]]), r"Row 4, column 'x': '#DIV/0!'"),
        (workbook(a=[["x"], [1.5], [2], [datetime.date(2024, 5, 1)]]), r"Row 4, column 'x': '2024-05-01"),
        ('{"x": 1}\n\n{"x": 2}\n{"x": "<0.5"}\n', r"Row 4, column 'x': '<0.5'"),
        ('{"x": 1}\n{"x": \n', r"Row 2 is not valid JSON"),
        ('{"x": 1}\n3\n', r"Row 2 is not a JSON object"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_could_be_misread_is_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        sheet = read(text)
        sheet.column(sheet.default_column())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": ";;"}, "--separator"),
        ({"decimal": "x"}, "--decimal"),
        ({"encoding": "klingon"}, "--encoding"),
        ({"encoding": "ascii"}, "--encoding"),
        ({"sheet": "a"}, "--sheet"),
        ({"header_row": 99}, "--header-row"),
        ({"header_row": -1}, "--header-row"),
        ({"last_row": 0}, "--last-row"),
        ({"decimal": ","}, "Row 2, column 'hours': '1234.5' does not fit --decimal"),
    ],
)
def test_a_wrong_option_is_named(read, options, message):
    with pytest.raises(DataError, match=message):
        read(CLEAN, **options).numbers("hours")


def test_other_columns_settle_a_decimal_mark(read):
    assert_array_equal(read("x;y\n1,234;0,5\n2,500;1\n").numbers("x"), [1.234, 2.5])
    assert_array_equal(read("x;y\n1.234;0.5\n2.500;1\n").numbers("x"), [1.234, 2.5])
    with pytest.raises(DataError, match="ambiguous"):
        read("x\ty\n1.234\t0,5\n2.500\t1\n").numbers("x")


def test_names(read):
    sheet = read("Flow  Rate,x,X,y,y,\n1,2,3,4,5,6\n")
    assert sheet.names == ["Flow  Rate", "x", "X", "y", "y", "column6"]
    assert sheet.find(" flow rate") == "Flow  Rate"
    assert (sheet.numbers("x")[0], sheet.numbers("X")[0]) == (2, 3)
    with pytest.raises(DataError, match="Did you mean 'Flow  Rate'"):
        sheet.find("flowrate")
    with pytest.raises(DataError, match="columns 4 and 5"):
        sheet.find("y")
    two_rows = "When,What\nyear,volume\n1871,1120\n1872,1160\n"
    assert read(two_rows).names == ["year", "volume"]
    with pytest.raises(DataError, match="--header-row 1"):
        read(two_rows).find("What")
    assert_array_equal(read(two_rows, header_row=1).numbers("What"), [1120, 1160])


@pytest.mark.parametrize(
    "text", ["# n,x\n1,5\n2,6\n", "#n,x\n#9,9\n1,5\n2,6\n", "n x\n1 5\n2 6\n\nSource: the rig 2 log\n"]
)
def test_two_short_columns_among_comments_and_notes(read, text):
    sheet = read(text)
    assert (sheet.numbers("#n").tolist(), sheet.numbers("x").tolist()) == ([1, 2], [5, 6])


@pytest.mark.parametrize("header_row", [None, 1])
@pytest.mark.parametrize("first", ["s1,Ice,Eqp", "s1,n/r,n/s", "s1,min,hours", "spare,running,suspended"])
def test_a_first_row_of_stray_words_is_data(read, first, header_row):
    text = f"unit,x,y\n{first}\ns2,1,5\ns3,2,6\ns14,4,9\n"
    with pytest.raises(DataError, match="Row 2, column 'x'"):
        read(text, header_row=header_row).numbers("x")
    assert_array_equal(read(text, missing=first.split(",")[1:2]).numbers("x"), [NAN, 1, 2, 4])


def test_labels_stay_as_written(read):
    sheet = read("code,drug,sex,x\n01,None,F,1\n1,Na,F,2\n1.10,NA,F,3\n")
    assert sheet.labels("code").tolist() == ["01", "1", "1.10"]
    assert sheet.column("drug").tolist() == ["None", "Na", None]
    assert read("colour\nred\nblue\nred\n").labels("colour").tolist() == ["red", "blue", "red"]
    assert read("red\nblue\nred\n").labels("column1").tolist() == ["red", "blue", "red"]
    assert read("colour\n\nred\nblue\n").labels("colour").tolist() == [None, "red", "blue"]
    assert read("a,b\nu,v\n\nw,z\nu,z\n").labels("a").tolist() == ["u", "w", "u"]
    assert read("Our survey\n\ncolour\nred\nblue\nred\n").labels("colour").tolist() == ["red", "blue", "red"]
    assert read(workbook(a=[["lot"], [7], [7.5]])).labels("lot").tolist() == ["7", "7.5"]


def test_a_flag_is_never_guessed(read):
    with pytest.raises(DataError, match="Row 3, column 'failed': '2' is not yes/no"):
        read("failed\n1\n2\n").flags("failed")
    with pytest.raises(DataError, match="Row 5, column 'failed': 'yse' is not yes/no"):
        read("failed\nyes\nno\nyes\nyse\nno\n").flags("failed")


def test_rows_and_notes_account_for_what_was_passed_over(read):
    sheet = read("Title\n\ng,x\na,1\n\nb,2\nTotal,3\n")
    assert [sheet.row(position) for position in range(len(sheet))] == [4, 6]
    notes = " ".join(sheet.notes)
    assert "starts at row 3" in notes and "1 empty row" in notes and "Row 7 holds the totals" in notes


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    assert_array_equal(reading.read("-", Reading()).numbers("hours"), [1234.5, -88.25, NAN, 0.5])


def test_unreadable_and_oversized_files(read, tmp_path, monkeypatch):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(DataError, match="Cannot read"):
            reading.read(str(path), Reading())
    with pytest.raises(DataError, match="20,000 columns"):
        read(("1," * 19_999 + "1\n") * 2, header_row=0)
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    for content in (b"1\n" * 1000, gzip.compress(b"1\n" * 1000)):
        with pytest.raises(DataError, match="GiB"):
            read(content)


def test_parquet_is_read_in_place_or_from_a_pipe(read, monkeypatch):
    content = SAME["parquet"]
    assert_array_equal(read(content, last_row=2).numbers("hours"), [1234.5, -88.25])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(content))))
    assert_array_equal(reading.read("-", Reading()).numbers("hours"), [1234.5, -88.25, NAN, 0.5])
    monkeypatch.setattr(reading, "MAX_BYTES", 10)
    assert len(read(content)) == 4
    with pytest.raises(DataError, match="damaged"):  # in its first column, behind a sound footer
        read(content[:5] + b"\xff" * 40 + content[45:]).numbers("hours")


def test_a_missing_extra_gives_its_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match=r"\[excel\]"):
        read(SAME["excel"])


@pytest.mark.parametrize("seed", range(40))
def test_what_a_csv_writer_wrote_comes_back_exactly(read, seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([5, 30, 500])
    x = rng.normal(size=size) * 10.0 ** rng.integers(-30, 30, size)
    x[1:][rng.random(size - 1) < 0.1] = NAN
    labels = rng.choice(["plain", "a,b", "c;d", 'say "e"', "two words", "two\nlines"][: rng.integers(1, 7)], size)
    separator = rng.choice(list(",;\t|"))
    mark = rng.choice([".", ","])
    order = rng.permutation(3)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item())
    writer.writerow(np.array(["x", "label", "n"])[order])
    for n, (value, label) in enumerate(zip(x.tolist(), labels, strict=True)):
        writer.writerow(np.array(["" if np.isnan(value) else repr(value).replace(".", mark), label, str(n)])[order])
        if rng.random() < 0.05:
            writer.writerow([])
    sheet = read(text.getvalue())
    assert_array_equal(sheet.numbers("x"), x)
    assert_array_equal(sheet.numbers("n"), np.arange(size))
    assert sheet.labels("label").tolist() == labels.tolist()


@pytest.mark.parametrize("prefix", ["", "\ufeff", 'sep=,\n"A ""long""\ntitle"\n\n'])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "tail",
    [
        "",
        "\n\n,,\n7,0.5,\n",
        "07,NA,é",
        "7,1.5x,a",
        '7,"1,234",a',
        "7,0.5",
        "7,0,5,a",
        '7,0.5,5" a\n8,1,6" a',
        "7, 1 ,a",
    ],
)
def test_the_end_of_a_long_file_is_read_by_the_rules_of_a_short_one(read, prefix, newline, tail):
    def outcome(size):
        body = "".join(f"{index % 9},{index / 7!r},a\n" for index in range(-size, 0))
        try:
            sheet = read(f"{prefix}code,x,g\n{body}{tail}".replace("\n", newline))
            ends = [sheet.numbers("x")[size - 9 :].tolist(), sheet.labels("code")[size - 9 :].tolist()]
            return repr([*ends, sheet.row(-1) - size, sheet.notes])
        except DataError as error:
            return re.sub(r"(?<=[Rr]ow )\d+", lambda row: str(int(row[0]) - size), str(error))

    assert outcome(1000) == outcome(20)
    assert outcome(20).startswith(("[[-1.2857142857142858, ", "Row 2", "Row 5"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "form", ["x,g\n" + "1,a\n" * 300 + "2,é\n", '{"x": 1, "g": "a"}\n' * 300 + '{"x": 2, "g": "é"}']
)
def test_a_long_file_may_show_its_encoding_late(read, monkeypatch, form, encoding):
    monkeypatch.setattr(reading, "_TOP_BYTES", 1000)
    sheet = read(form.encode(encoding))
    assert (sheet.numbers("x")[-1], sheet.labels("g")[-1]) == (2, "é")


def test_damaged_text_is_read_or_refused_but_never_crashes(read):
    rng = np.random.default_rng(1)
    pieces = ["1", "2.5", "1,234", "x", "NA", ",", ";", "\t", " ", '"', "\n", "\n", "\n", "%", "[", "]", "Total", "# "]
    outcomes = set()
    for _ in range(400):
        try:
            sheet = read("".join(rng.choice(pieces, rng.integers(1, 25))))
            assert all(len(sheet.column(name)) == len(sheet) for name in sheet.names)
            outcomes.add("read")
        except DataError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_the_examples():
    nile = reading.read(str(EXAMPLES / "nile.csv"), Reading())
    assert_array_equal(nile.numbers("year"), np.arange(1871, 1971))
    assert nile.numbers("volume").mean() == pytest.approx(919.35)
    assert reading.read(str(EXAMPLES / "bearings.csv"), Reading()).default_column() == "hours"
    trial = reading.read(str(EXAMPLES / "trial.csv"), Reading())
    recovered, marker = trial.flags("recovered"), trial.numbers("marker")
    assert set(recovered[marker == 1]) == {1} and set(recovered[marker == 0]) == {0, 1}

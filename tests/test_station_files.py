"""The layouts in which agencies publish their data. The numbers are invented."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from thetahat.errors import DataError
from thetahat.io.options import Reading
from thetahat.io.reading import read

NAN = np.nan
USGS_PEAKS = (
    "#\n# Annual peaks, as retrieved\n"
    + "#  peak_va       Value, in cfs\n" * 60
    + "#\nagency_cd\tsite_no\tpeak_dt\tpeak_tm\tpeak_va\tpeak_cd\tgage_ht\tgage_ht_cd\n"
    "5s\t15s\t10d\t6s\t8s\t33s\t8s\t27s\n"
    "USGS\t00012345\t1951-03-02\t\t4100\t7\t8.25\n"
    "USGS\t00012345\t1952-04-11\t06:15\t2900\t\t6.50\t2\n"
    "USGS\t00012345\t1953-00-00\t\t\t\t7.00\t\t\n"
    "USGS\t00012345\t1954-02-27\t\t5300\t6,C\t9.75\t\n"
)
USGS_DAILY = (
    "# Daily values\n#\nagency_cd\tsite_no\tdatetime\t101_00060_00003\t101_00060_00003_cd\n5s\t15s\t20d\t14n\t10s\n"
    "USGS\t00012345\t2001-01-01\t12.5\tA\nUSGS\t00012345\t2001-01-02\tIce\tP\nUSGS\t00012345\t2001-01-03\t14\tA:e\n"
)
BUOY = """\
#YY  MM DD hh mm WDIR WSPD GST  WVHT   PRES
#yr  mo dy hr mn degT m/s  m/s     m    hPa
2001 01 01 00 50 210  5.5  7.0   1.2 1011.5
2001 01 01 01 50 220  6.0  7.5    MM 1011.0
2001 01 01 02 50 215  4.5  6.0   1.4 1010.5
"""
MONTHLY_SERIES = """\
Some State, Average Temperature, January
Units: Degrees Fahrenheit
Base Period: 1901-2000
Missing: -99
Date,Value,Anomaly
190101,30.5,-1.5
190201,-99,-99
190301,33.25,1.25
"""
GAS = """\
# Annual means, from a made-up observatory
# --------------------------------------
#
# year     mean      unc
  1961   301.25     0.12
  1962   302.50     0.12
"""
DAILY_SUMMARY = """\
STATION           DATE     PRCP     TMAX
----------------- -------- -------- --------
GHCND:XX000000001 20010101 0.25     41
GHCND:XX000000001 20010102 0.00     38
"""
MET_OFFICE = """\
Somewhere (Airfield)
Location 100000E 200000N, Lat 51.000 Lon -1.000, 25m amsl
Estimated data is marked with a * after the value.
Missing data (more than 2 days missing in month) is marked by  ---.
Sunshine data taken from an automatic sensor marked with a #, otherwise from a recorder.
   yyyy  mm   tmax    tmin      af    rain     sun
              degC    degC    days      mm   hours
   1961   1    6.5     1.5    ---     70.5    ---
   1961   2    7.5    -0.5    ---     31.0*   ---
   1961   3   11.0*    3.0       4    ---    101.5
   1961   4   13.5     4.5       1    44.5   140.0#
   1961   5   17.0     7.5       0    52.0   180.5#  Provisional
Site closed
"""
NIST_TOP = """\
NIST/ITL StRD
Dataset Name:  Made1 (Made1.dat)

File Format:   ASCII
               Data              (lines 61 to 63)

Data:          1 Response Variable  (y = volume)
               3 Observations

        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   500         250           2.5000000000E+02  2.5000000000E+00
  b2 =     0.0001      0.0005      5.5000000000E-04  7.5000000000E-06

Residual Sum of Squares:                    1.2500000000E-01
Number of Observations:                            3

"""
NIST_REGRESSION = (
    NIST_TOP + "Data:   y               x\n      10.25E0      77.5E0\n  14.5E0  115.0E0\n  18.0E0  141.0E0\n"
)
NIST_SAMPLE = NIST_TOP + "Data: Y\n---------\n  -213\n  1000002\n    35\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (USGS_PEAKS, {}, {"peak_va": [4100, 2900, NAN, 5300], "gage_ht": [8.25, 6.5, 7, 9.75]}),
        (USGS_DAILY, {"missing": ["Ice"]}, {"101_00060_00003": [12.5, NAN, 14]}),
        (BUOY, {}, {"YY": [2001] * 3, "WSPD": [5.5, 6, 4.5], "mm": [50] * 3}),
        (BUOY, {"missing": ["MM"]}, {"WVHT": [1.2, NAN, 1.4], "MM": [1] * 3}),
        (MONTHLY_SERIES, {}, {"Value": [30.5, NAN, 33.25]}),
        (GAS, {}, {"year": [1961, 1962], "mean": [301.25, 302.5]}),
        (DAILY_SUMMARY, {}, {"PRCP": [0.25, 0]}),
        (MET_OFFICE, {}, {"rain": [70.5, 31, NAN, 44.5, 52], "sun": [NAN, NAN, 101.5, 140, 180.5]}),
        (MET_OFFICE, {"header_row": 6}, {"yyyy": [1961] * 5, "tmax": [6.5, 7.5, 11, 13.5, 17]}),
        (NIST_REGRESSION, {}, {"y": [10.25, 14.5, 18], "x": [77.5, 115, 141]}),
        (NIST_SAMPLE, {}, {"y": [-213, 1000002, 35]}),
        ("Water Year   Peak Flow\n1961   12.5\n1962   14\n", {}, {"peak flow": [12.5, 14]}),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_published_layout_reads_as_it_is(tmp_path, text, options, expected, newline):
    (tmp_path / "data").write_text(text, newline=newline)
    sheet = read(str(tmp_path / "data"), Reading(**options))
    for name, values in expected.items():
        assert_array_equal(sheet.numbers(name), values)


def test_a_mark_that_the_file_does_not_explain_is_refused(tmp_path):
    (tmp_path / "data").write_text(MET_OFFICE.replace("Estimated", "Censored"))
    with pytest.raises(DataError, match=r"Row 9, column 'rain': '31.0\*'"):
        read(str(tmp_path / "data"), Reading()).numbers("rain")

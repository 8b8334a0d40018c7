"""Pickle every kind of fit, family and estimator with the thetahat that is imported, and record what each answers.

Run with release 0.2.0, this wrote tests/stored/0.2.0.zip:

    PYTHONPATH=RELEASE/src:tests python scripts/store_release.py tests/stored/0.2.0.zip
"""

import io
import json
import pickle
import sys
import warnings
import zipfile

import joblib
from stored_cases import CASES, answers

import thetahat as th
from thetahat.report.values import jsonable


def main(path: str) -> None:
    warnings.simplefilter("ignore")
    expected = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for number, (name, case) in enumerate(CASES.items()):
            made = case.make(th)
            stored = pickle.dumps(made, protocol=2 + number % 4)
            archive.writestr(f"{name}.pkl", stored)
            if name.startswith("estimator"):
                joblib.dump(made, file := io.BytesIO(), compress=3 * (number % 2))
                archive.writestr(f"{name}.joblib", file.getvalue())
            if isinstance(made, th.Fit):
                archive.writestr(f"{name}.json", json.dumps(made.to_dict()))
            expected[name] = jsonable(answers(pickle.loads(stored), case))
        archive.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    main(sys.argv[1])

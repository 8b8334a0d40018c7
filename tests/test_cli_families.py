"""The table of families says what the code does, and its page is current."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import scipy.stats
from catalogue import EXAMPLES

import thetahat as th
from thetahat.families import NAMES, VECTOR_NAMES

ROWS = {row["family"]: row for row in th.family_table().to_dicts()}
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "pi", "sqrt", "where")}
FUNCTIONS |= {name: getattr(scipy.special, name) for name in ("beta", "factorial", "gamma", "i0", "ndtr")}


def test_every_family_is_listed_with_its_density():
    assert list(ROWS) == [*NAMES, *VECTOR_NAMES]
    assert all(row["density"] and row["support"] and row["parameters"] for row in ROWS.values())


@pytest.mark.parametrize("name", NAMES)
def test_the_written_density_and_scipy_call_are_the_family(name):
    params, row = EXAMPLES[name], ROWS[name]
    truth = th.dist(name, **params)
    x = truth.rvs(20, seed=1).astype(float)
    z = (x - params.get("loc", 0)) / params.get("scale", 1)
    names = {**FUNCTIONS, "binomial": scipy.special.binom, **params, "x": x, "z": z}
    np.testing.assert_allclose(eval(row["density"].replace("^", "**"), names), truth.pdf(x), rtol=1e-10)
    assert bool(row["scipy"]) == (truth.family.scipy is not None)
    if row["scipy"]:
        frozen = eval(f"stats.{row['scipy']}", {**names, "stats": scipy.stats})
        np.testing.assert_allclose((getattr(frozen, "pmf", None) or frozen.pdf)(x), truth.pdf(x), rtol=1e-10)


def test_the_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "family_table.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run: python scripts/family_table.py"

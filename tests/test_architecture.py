"""Imports point one way, the upper layers name no family, and a small fit loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import thetahat
from thetahat.families import NAMES, VECTOR_NAMES

ROOT = Path(thetahat.__file__).parent
LAYERS = [
    "aliases",
    "errors",
    "progress",
    "display",
    "symbolic",
    "kernels",
    "inputs.containers",  # the readers of plain columns know no family, so that distributions can use them
    "inputs.pairing",
    "inputs.columns",
    "families",
    "likelihood",
    "solve",
    "inference",
    "report",
    "inputs",
    "fitting",
    "derivation",
    "simulation",
    "integrations",
    "io",
    "io.storage",
    "cli",
]
# The public calls hand Dask collections over, and whatever is saved or pickled hands itself over, inside a function.
HANDOVERS = {("fitting", "integrations"), ("fitting", "io.storage"), ("families", "io.storage")}

# Where a file above `likelihood` still names a family. These lists may only shrink: add a field to `Family`.
# A default, or one known distribution used as a tool; no fact about a family is kept here.
USES_ONE = {
    "cli/regression.py": "bernoulli categorical normal",
    "fitting/candidates.py": "binomial normal poisson",
    "fitting/regress.py": "normal",
    "fitting/views/regression.py": "normal",
    "inference/intervals.py": "binomial",
    "integrations/sklearn/classifier.py": "bernoulli categorical",
    "integrations/sklearn/linear.py": "inverse_gamma normal",
    "integrations/sklearn/regressor.py": "normal",
    "simulation/designs.py": "normal",
}
# Labels and vectors have models of their own, and are not yet a `Family` that can be asked.
TELLS_APART = {
    "cli/source.py": "bernoulli categorical",
    "cli/values.py": "dirichlet multivariate_normal",
    "derivation/categorical.py": "categorical dirichlet",
    "derivation/conditional.py": "categorical dirichlet multivariate_normal",
    "derivation/derive.py": "categorical multivariate_normal",
    "derivation/multivariate.py": "multivariate_normal",
    "derivation/result.py": "categorical",
    "fitting/fit.py": "categorical",
    "fitting/outcomes.py": "categorical poisson",
    "fitting/refits.py": "dirichlet",
    "fitting/vectors.py": "categorical dirichlet multivariate_normal",
    "fitting/views/parameters.py": "categorical",
    "fitting/views/plot.py": "multivariate_normal",
    "fitting/views/vectors.py": "beta dirichlet gamma normal",
    "fitting/views/verdicts.py": "multivariate_normal",
    "inference/exact.py": "multivariate_normal",
    "inputs/vectors.py": "categorical multivariate_normal",
    "integrations/dask/vectors.py": "categorical dirichlet",
    "integrations/loss.py": "categorical",
    "integrations/sklearn/density.py": "categorical normal",
    "io/storage/describe.py": "categorical dirichlet",
    "io/storage/families.py": "categorical dirichlet",
    "io/storage/migration.py": "categorical dirichlet multivariate_normal",
    "io/storage/restore.py": "dirichlet",
    "io/storage/restore_regression.py": "categorical",
    "simulation/fits.py": "categorical",
    "simulation/regressions.py": "categorical poisson",
}
# The gamma function, the law of a sum, NumPy's rule for quantiles, and a type of column.
ANOTHER_MEANING = {
    "derivation/notation.py": "gamma",
    "derivation/sampling.py": "gamma normal",
    "inference/bootstrap.py": "weibull",
    "io/parquet.py": "categorical",
}


def layer_of(module):
    """The narrowest layer that holds a module, which is named from inside the package."""
    return max((layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")), key=len, default=None)


def imports(path):
    """(layer, whether the import runs when the file is loaded)."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("thetahat."):
            yield layer_of(node.module.removeprefix("thetahat.")), node in tree.body


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {target}"
        for path in ROOT.rglob("*.py")
        if (layer := layer_of(".".join(path.relative_to(ROOT).with_suffix("").parts)))
        for target, at_load in imports(path)
        if LAYERS.index(target) > LAYERS.index(layer) and (at_load or (layer, target) not in HANDOVERS)
    ]
    assert not upward


def families_named(path):
    """By a text that is just the name, or by importing the family's file."""
    words = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Constant):
            words.add(node.value)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("thetahat.families.builtin"):
            words.update(node.module.split("."), (alias.name for alias in node.names))
    return " ".join(sorted(words & {*NAMES, *VECTOR_NAMES}))


def test_nothing_above_the_likelihood_names_a_family():
    upper = LAYERS[LAYERS.index("likelihood") + 1 :]
    files = [path for layer in upper if "." not in layer for path in (ROOT / layer).rglob("*.py")]
    named = {path.relative_to(ROOT).as_posix(): names for path in files if (names := families_named(path))}
    assert named == USES_ONE | TELLS_APART | ANOTHER_MEANING


def test_a_first_small_fit_imports_nothing_heavy():
    script = "import sys, thetahat; thetahat.fit([1, 2, 4], 'weibull'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded).isdisjoint({"numba", "sympy", "pandas", "scipy", "matplotlib", "narwhals"})

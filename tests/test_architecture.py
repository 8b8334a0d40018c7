"""Imports point one way, and a small fit loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import thetahat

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


def test_a_first_small_fit_imports_nothing_heavy():
    script = "import sys, thetahat; thetahat.fit([1, 2, 4], 'weibull'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded).isdisjoint({"numba", "sympy", "pandas", "scipy", "matplotlib", "narwhals"})
